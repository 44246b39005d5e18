SEARCHES := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/search/*_test.c))
SEARCH := $(call objects_of,tests/search/search.c)

$(BUILD)/tests/search/shrink_test $(BUILD)/tests/search/blame_test: $(SEARCH) \
	$(call objects_of,tests/search/engine.c)

# tests/search/gossiper.c stands in for src/link, so this one links single rooms.
$(BUILD)/tests/search/membership_test: $(SEARCH) $(call objects_of,tests/search/membership_test.c \
		tests/search/gossiper.c tests/support/test.c \
		$(wildcard src/base/*.c src/wire/*.c src/membership/*.c))
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(CMOCKA_LIBS) $(LIBS)

.PHONY: search

search: $(SEARCHES) ## search every order of events among up to 4 members, within wide bounds
	@for search in $^; do $$search long || exit; done
