title: Tang Nano 9K
platform: tang_nano_9k.TangNano9kPlatform
part: gw1nr-9
package: GW1NR-LV9QN88PC6/I5
programmer: tangnano9k
