.PHONY: race-fabric

FABRIC_PINGPONG := $(BUILD)/bench/fabric/pingpong
TEST_NEEDS += $(FABRIC_PINGPONG)

$(FABRIC_PINGPONG): $(BUILD)/obj/bench/fabric/pingpong.o $(INTERNAL)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(LIBS)

race-fabric: all $(FABRIC_PINGPONG) ## compare the latency with fi_pingpong's [PROVIDERS="net shm"]
	@BUILD=$(BUILD) bench/fabric/race $(foreach provider,$(PROVIDERS),'$(provider)')
