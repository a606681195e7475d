title: OrangeCrab
platform: orangecrab_r0_2.OrangeCrabR0_2_25FPlatform
part: ecp5-25f
package: CSFBGA285
# It has no serial bridge. Wire a 3.3 V adapter's TX to header pin 0 (N17), and its RX to pin 1 (M18).
rx_pin: N17
tx_pin: M18
programmer: orangeCrab
