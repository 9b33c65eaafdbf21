# Assumed public. A step runs from one edge up to the next; a category that is not listed becomes "other".
columns:
  - {kind: steps, name: juv_fel_count, edges: [1]}
  - {kind: steps, name: juv_misd_count, edges: [1]}
  - {kind: steps, name: juv_other_count, edges: [1]}
  - {kind: steps, name: priors_count, edges: [1, 2, 3, 4, 5, 7, 10, 15]}
  - {kind: steps, name: age, edges: [21, 23, 25, 28, 30, 35, 40, 45, 50, 60]}
  - {kind: categories, name: c_charge_degree, values: [F, M]}
  - kind: categories
    name: c_charge_desc
    values: [Battery, arrest case no charge, Possession of Cocaine, Grand Theft in the 3rd Degree,
             Driving While License Revoked, Driving Under The Influence]
  - {kind: categories, name: age_cat, values: [Less than 25, 25 - 45, Greater than 45]}
  - {kind: categories, name: sex, values: [Female, Male]}
  - {kind: categories, name: race, values: [African-American, Asian, Caucasian, Hispanic, Native American, Other]}
