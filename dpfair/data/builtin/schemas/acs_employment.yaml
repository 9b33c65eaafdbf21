# Assumed public: the Census Bureau's codes. A blank, which means "does not apply", becomes "other".
columns:
  - {kind: steps, name: AGEP, edges: [16, 18, 20, 22, 25, 30, 40, 50, 55, 60, 62, 65, 70, 75, 80]}
  # These three are read as numbers, because some files pad their codes with zeros.
  - {kind: steps, name: SCHL, edges: [12, 16, 17, 18, 19, 20, 21, 22, 23]}
  - {kind: steps, name: RELP, edges: [1, 2, 5, 6, 7, 8, 11, 13, 14, 16, 17]}
  - {kind: steps, name: RELSHIPP, edges: [21, 22, 23, 25, 28, 29, 30, 31, 34, 35, 37, 38]}
  - {kind: categories, name: MAR, values: ["1", "2", "3", "4", "5"]}
  - {kind: categories, name: DIS, values: ["1", "2"]}
  - {kind: categories, name: ESP, values: ["1", "2", "3", "4", "5", "6", "7", "8"]}
  - {kind: categories, name: CIT, values: ["1", "2", "3", "4", "5"]}
  - {kind: categories, name: MIG, values: ["1", "2", "3"]}
  - {kind: categories, name: MIL, values: ["1", "2", "3", "4"]}
  - {kind: categories, name: ANC, values: ["1", "2", "3", "4"]}
  - {kind: categories, name: NATIVITY, values: ["1", "2"]}
  - {kind: categories, name: DEAR, values: ["1", "2"]}
  - {kind: categories, name: DEYE, values: ["1", "2"]}
  - {kind: categories, name: DREM, values: ["1", "2"]}
  - {kind: categories, name: SEX, values: ["1", "2"]}
  - {kind: categories, name: RAC1P, values: ["1", "2", "3", "4", "5", "6", "7", "8", "9"]}
