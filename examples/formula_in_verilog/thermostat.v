// The existing project: a fan that runs above 40 degrees, and whenever the reading is out of range.
module thermostat (
    input clk,
    input rst,
    input sample_valid,
    input [11:0] adc_sense,
    input [11:0] adc_supply,
    output valid,
    output signed [11:0] sixteenths,
    output reg fan
);
    wire saturated;

    celsius u_celsius (
        .clk(clk),
        .rst(rst),
        .valid_in(sample_valid),
        .in_sense(adc_sense),
        .in_supply(adc_supply),
        .valid_out(valid),
        .saturated(saturated),
        .out_celsius(sixteenths)
    );

    always @(posedge clk)
        if (rst) fan <= 1;
        else if (valid) fan <= saturated || sixteenths > 40 * 16;
endmodule
