# An example, and not a medical device.
data: cancer.csv
target: diagnosis
max_luts: 20
predicates:
  huge: "`worst radius` >= 20"
rules:
  - {rule: huge -> malignant, must: true}
