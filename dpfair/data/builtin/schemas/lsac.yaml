# Assumed public. A step runs from one edge up to the next; a category that is not listed becomes "other".
columns:
  # The source fills a missing grade or year of birth with 0, so 0 is a step of its own.
  - {kind: steps, name: zfygpa, edges: [-2, -1.5, -1, -0.5, 0, 0.01, 0.5, 1]}
  - {kind: steps, name: zgpa, edges: [-2, -1.5, -1.25, -1, -0.75, -0.5, 0, 0.01, 0.5, 1]}
  - {kind: steps, name: DOB_yr, edges: [1, 50, 55, 60, 65, 68]}
  - {kind: steps, name: weighted_lsat_ugpa, edges: [500, 550, 600, 650, 700, 750, 800, 850]}
  - {kind: steps, name: cluster_tier, edges: [2, 3, 4, 5, 6]}
  - {kind: steps, name: family_income, edges: [2, 3, 4, 5]}
  - {kind: steps, name: lsat, edges: [24, 27, 30, 33, 36, 39, 42]}
  - {kind: steps, name: ugpa, edges: [2.5, 2.75, 3, 3.25, 3.5, 3.75]}
  - {kind: categories, name: isPartTime, values: ["No", "Yes"]}
  - {kind: categories, name: sex, values: [Female, Male]}
  - {kind: categories, name: race, values: [Black, Other, White]}
