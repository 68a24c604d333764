AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)/include -I$(top_srcdir)/src -I$(top_srcdir)/plugins \
	-I$(srcdir) \
	$(CUNIT_CFLAGS) $(GSL_CFLAGS) $(HDF5_CFLAGS) $(JANSSON_CFLAGS) $(PNG_CFLAGS) $(ZLIB_CFLAGS) \
	-DTEST_PROGRAM='"$(abs_top_builddir)/.libs/undiffuse"' -DTEST_SOURCE_ROOT='"$(abs_top_srcdir)"' \
	-DTEST_BUILD_ROOT='"$(abs_top_builddir)"'
AM_CFLAGS = $(C_STANDARD) $(WARNING_CFLAGS) $(OPENMP_CFLAGS)

EXTRA_DIST =
include fuzz/fuzz.am

EXTRA_DIST += installcheck.sh
installcheck-local:
	$(srcdir)/installcheck.sh '$(bindir)' '$(libdir)' '$(includedir)' '$(pkgdatadir)' '$(mandir)'

EXTRA_DIST += bench
EXTRA_DIST += formats
EXTRA_DIST += python/test_client.py
EXTRA_DIST += interop/run.sh $(srcdir)/interop/*.py
AM_TESTS_ENVIRONMENT = export UNDIFFUSE='$(abs_top_builddir)/undiffuse' PYTHON='$(PYTHON)';
TEST_EXTENSIONS = .sh

TESTS = suites interop/run.sh
check_PROGRAMS = suites
suites_LDADD = ../libprogram.la $(CUNIT_LIBS) $(HDF5_LIBS) $(PNG_LIBS) $(ZLIB_LIBS)
suites_SOURCES =
include harness/sources.am
include unit/sources.am
include end_to_end/sources.am
