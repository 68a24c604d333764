# Each plugin is a module built on the public headers alone, from NAME.c or the directory NAME/.
AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)/include -I$(srcdir) $(GSL_CFLAGS) $(JANSSON_CFLAGS) \
	$(PNG_CFLAGS) $(UTF8PROC_CFLAGS) $(ZLIB_CFLAGS)
AM_CFLAGS = $(C_STANDARD) -ffp-contract=fast $(WARNING_CFLAGS) $(VECTOR_CFLAGS) -fvisibility=hidden
# GCC exports a target_clones function and its resolver even if their visibility is hidden.
AM_LDFLAGS = -module -avoid-version -no-undefined -export-symbols-regex '^undiffuse_plugin$$' \
	$(top_builddir)/libundiffuse.la

plugindir = $(libdir)/undiffuse-plugins
nobase_plugin_LTLIBRARIES =
EXTRA_DIST =

include data/sources.am
include guides/sources.am
include integrators/sources.am
include metrics/sources.am
include models/sources.am
include objectives/sources.am
include processes/sources.am

# What `undiffuse plugin-new` copies. The tests build each one and run its conformance checks.
dist_template_DATA = templates/data.c templates/guide.c templates/integrator.c templates/metric.c \
	templates/model.c templates/objective.c templates/process.c templates/plugin.mk
templatedir = $(plugindir)/templates

# The program finds plugins, templates and undiffuse.pc from where libundiffuse is, so the build
# tree mirrors the installed one.
built_libdir = $(abs_top_builddir)/.libs
built_plugindir = $(built_libdir)/undiffuse-plugins
$(built_plugindir)/templates:
	$(AM_V_at)rm -rf $(built_plugindir) && $(MKDIR_P) $(built_plugindir) $(built_libdir)/pkgconfig
	$(AM_V_at)sed -e 's|^libdir=.*|libdir=$(built_libdir)|' \
		-e 's|^includedir=.*|includedir=$(abs_top_srcdir)/include|' \
		../undiffuse.pc >$(built_libdir)/pkgconfig/undiffuse.pc
	$(AM_V_at)for kind in `printf '%s\n' $(nobase_plugin_LTLIBRARIES) | sed 's|/.*||' | sort -u`; do \
		$(LN_S) ../../plugins/$$kind/.libs $(built_plugindir)/$$kind || exit 1; done
	$(AM_V_at)$(LN_S) $(abs_srcdir)/templates $@

all-local: $(built_plugindir)/templates

if NATIVE
pkgdata_DATA = experiment.schema.json
endif
CLEANFILES = experiment.schema.json
experiment.schema.json: ../undiffuse$(EXEEXT) $(nobase_plugin_LTLIBRARIES) | $(built_plugindir)/templates
	$(AM_V_GEN)UNDIFFUSE_PLUGIN_PATH= ../undiffuse plugins --schema >$@.new && mv $@.new $@
