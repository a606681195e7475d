title: iCEBreaker
platform: icebreaker.ICEBreakerPlatform
part: ice40-up5k
package: sg48
clock_at_pll: true
baud: 1000000
programmer: ice40_generic
flash_only: true
