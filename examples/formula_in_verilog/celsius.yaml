# A thermistor (10 kΩ at 25 °C, B = 3950 K) under a 10 kΩ resistor. The ADC reads their joint, and the supply.
name: celsius
formula: celsius = 1/(1/298.15 + log(sense/(supply - sense))/3950) - 273.15
ranges: {sense: "0.5:2.4", supply: "3.0:3.6"}
max_abs_error: 0.5
max_luts: 400
placements: 1
ports:
  sense: {bits: 12, step: 0.001}  # the ADC's own codes, of 1 mV each
  supply: {bits: 12, step: 0.001}
  celsius: {bits: 12, signed: true, step: 0.0625}
