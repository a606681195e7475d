# For a board with a smaller FPGA, copy this file and set part to ecp5-45f-6 or ecp5-25f-6.
title: ULX3S
platform: ulx3s.ULX3S_85F_Platform
part: ecp5-85f-6
package: CABGA381
baud: 1000000
programmer: ulx3s
