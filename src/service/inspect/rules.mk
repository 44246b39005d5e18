LIB_SOURCES += $(wildcard src/service/inspect/*.c)
