# Coulomb's law, to an RMS error of 1% of the force's standard deviation.
name: coulomb
formula: q1*q2/(4*pi*eps*r**2)
ranges:
  q1: 1:5
  q2: 1:5
  eps: 1:5
  r: 1:5
max_nrmse: 1e-2
