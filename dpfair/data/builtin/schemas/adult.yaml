# Assumed public. A step runs from one edge up to the next; a category that is not listed becomes "other".
columns:
  - {kind: steps, name: age, edges: [22, 25, 28, 30, 35, 40, 45, 50, 55, 60, 65]}
  - kind: categories
    name: workclass
    values: [Federal-gov, Local-gov, Private, Self-emp-inc, Self-emp-not-inc, State-gov]
  - kind: categories
    name: education
    values: [HS-grad, Some-college, Assoc-voc, Assoc-acdm, Bachelors, Masters, Prof-school, Doctorate]
  - {kind: steps, name: education-num, edges: [6, 9, 10, 13, 14]}
  - kind: categories
    name: marital-status
    values: [Divorced, Married-civ-spouse, Never-married, Separated, Widowed]
  - kind: categories
    name: occupation
    values: [Adm-clerical, Craft-repair, Exec-managerial, Farming-fishing, Handlers-cleaners, Machine-op-inspct,
             Other-service, Prof-specialty, Protective-serv, Sales, Tech-support, Transport-moving]
  - kind: categories
    name: relationship
    values: [Husband, Not-in-family, Other-relative, Own-child, Unmarried, Wife]
  - {kind: categories, name: race, values: [Amer-Indian-Eskimo, Asian-Pac-Islander, Black, Other, White]}
  - {kind: categories, name: sex, values: [Female, Male]}
  # Most people have neither a gain nor a loss, so 0 is a step of its own.
  - {kind: steps, name: capital-gain, edges: [1, 3000, 4000, 5000, 6000, 7000, 8000, 10000]}
  - {kind: steps, name: capital-loss, edges: [1, 1500, 1800, 2000, 2200, 2400]}
  - {kind: steps, name: hours-per-week, edges: [25, 35, 40, 41, 50, 60]}
  - {kind: categories, name: native-country, values: [Mexico, United-States]}
