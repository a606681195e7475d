// Holds the thermostat to the thermistor's equation in real numbers.
module bench;
    reg clk = 0, rst = 1, sample_valid = 0;
    reg [11:0] sense, supply;
    wire valid, fan;
    wire signed [11:0] sixteenths;
    real wanted, error, worst = 0;
    integer samples = 0;

    thermostat dut (clk, rst, sample_valid, sense, supply, valid, sixteenths, fan);
    always #5 clk = !clk;

    initial begin
        @(negedge clk) rst = 0;
        for (supply = 3000; supply <= 3600; supply = supply + 150)
            for (sense = 500; sense <= 2400; sense = sense + 19) begin
                sample_valid = 1;
                @(negedge clk) sample_valid = 0;
                while (!valid) @(negedge clk);
                wanted = 1 / (1 / 298.15 + $ln(1.0 * sense / (supply - sense)) / 3950) - 273.15;
                error = sixteenths / 16.0 - wanted;
                if (error < 0) error = -error;
                if (error > worst) worst = error;
                @(negedge clk) samples = samples + 1;
                if (error > 0.5 || wanted > 40.5 && !fan || wanted < 39.5 && fan)
                    $fatal(1, "Wrong at %0d and %0d mV", sense, supply);
            end
        $display("%0d samples, all within %.2f degrees", samples, worst);
        $finish;
    end
endmodule
