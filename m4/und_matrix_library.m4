# Sets MATRIX_LIBS to oneDNN (defining HAVE_DNNL) on x86-64 where it is present, else to a CBLAS.
# oneDNN has no .pc file. For a CBLAS that pkg-config does not know, set MATRIX_LIBS and MATRIX_CFLAGS.
AC_DEFUN([UND_MATRIX_LIBRARY], [
  AC_REQUIRE([AC_CANONICAL_HOST])
  AC_ARG_WITH([dnnl], [AS_HELP_STRING([--without-dnnl], [multiply matrices with a CBLAS])])
  AS_IF([test "$host_cpu" = x86_64 && test "$with_dnnl" != no],
    [AC_CHECK_HEADER([dnnl.h], [AC_CHECK_LIB([dnnl], [dnnl_sgemm], [
      MATRIX_LIBS=-ldnnl
      AC_DEFINE([HAVE_DNNL], [1], [Define to multiply matrices with oneDNN.])])])])
  AS_IF([test -z "$MATRIX_LIBS"],
    [PKG_CHECK_MODULES([MATRIX], [openblas], [], [PKG_CHECK_MODULES([MATRIX], [cblas])])])
  CPPFLAGS="$CPPFLAGS $MATRIX_CFLAGS"
])
