# `make` builds @NAME@.so, and `make check` tests it against the mathematics of its kind.
# To use it, pass this directory to `undiffuse run --plugin-dir`, or add it to
# UNDIFFUSE_PLUGIN_PATH.
UNDIFFUSE ?= @PROGRAM@
PKG_CONFIG = PKG_CONFIG_PATH="@LIBDIR@/pkgconfig" pkg-config
CFLAGS ?= -O3 -g -Wall -Wextra

@NAME@.so: @NAME@.c
	$(CC) -shared -fPIC -fvisibility=hidden $(CFLAGS) $(shell $(PKG_CONFIG) --cflags undiffuse) \
		-o $@ $< $(LDFLAGS) $(shell $(PKG_CONFIG) --libs undiffuse)

.PHONY: check clean
check: @NAME@.so
	"$(UNDIFFUSE)" plugin-test $<

clean:
	$(RM) @NAME@.so
