# Sets WARNING_CFLAGS, with warnings as errors under --enable-werror.
AC_DEFUN([UND_WARNINGS], [
  AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
  WARNING_CFLAGS="-Wall -Wextra -Wshadow -Wmissing-prototypes -Wvla"
  WARNING_CFLAGS="$WARNING_CFLAGS -Wformat=2 -Wno-format-nonliteral -Wfloat-conversion"
  AS_IF([test "$enable_werror" = yes], [WARNING_CFLAGS="$WARNING_CFLAGS -Werror"])
  AC_SUBST([WARNING_CFLAGS])
])
