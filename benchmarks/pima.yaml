# The predicates and axioms of the paper on Logic Tensor Networks for diabetes. An example, not a medical device.
target: outcome
missing: {glucose: 0, blood_pressure: 0, skin_thickness: 0, insulin: 0, bmi: 0}
predicates:
  glucose_normal: {when: glucose < 140, trainable: true}
  glucose_raised: {when: 140 <= glucose < 200, trainable: true}
  glucose_diabetic: {when: glucose >= 200, trainable: true}
  underweight: {when: bmi < 18.5, trainable: true}
  normal_weight: {when: 18.5 <= bmi < 25, trainable: true}
  overweight: {when: 25 <= bmi < 30, trainable: true}
  obese: {when: bmi >= 30, trainable: true}
  young: {when: age < 35, trainable: true}
  older: {when: age >= 45, trainable: true}
  pedigree_low: {when: pedigree < 0.2, trainable: true}
  pedigree_high: {when: pedigree >= 0.5, trainable: true}
rules:
  - glucose_diabetic -> outcome
  - obese -> outcome
  - overweight -> outcome
  - older -> outcome
  - pedigree_high -> outcome
  - obese and older -> outcome
  - pedigree_high and (overweight or older) -> outcome
  - glucose_normal -> not outcome
  - normal_weight -> not outcome
  - underweight -> not outcome
  - young -> not outcome
  - pedigree_low -> not outcome
  - normal_weight and young and pedigree_low -> not outcome
  - glucose_normal -> not glucose_diabetic
  - not glucose_diabetic -> glucose_normal or glucose_raised
