# Sets ONNXRUNTIME_CFLAGS for the onnx model, which opens the library only when a run uses it, and
# ONNXRUNTIME_LDFLAGS for the program, and the conditional HAVE_ONNXRUNTIME. It searches for the
# header, since conda-forge's package has no .pc file.
#
# With a DIR, ONNXRUNTIME_FILES lists the library and its dependencies under DIR. They are installed
# in a private directory, so the program neither needs DIR nor loads other libraries from it.
AC_DEFUN([UND_ONNXRUNTIME], [
  AC_ARG_WITH([onnxruntime],
    [AS_HELP_STRING([--with-onnxruntime=DIR], [find ONNX Runtime under DIR, for the onnx model])])
  AS_CASE([$with_onnxruntime],
    [no], [und_prefixes=],
    [''|yes], [und_prefixes="/usr /usr/local"],
    [und_prefixes=`cd "$with_onnxruntime" && pwd`])

  AC_MSG_CHECKING([for ONNX Runtime])
  und_found=no
  for und_prefix in $und_prefixes; do
    for und_directory in include include/onnxruntime include/onnxruntime/core/session; do
      AS_IF([test -f "$und_prefix/$und_directory/onnxruntime_c_api.h"], [
        und_found=$und_prefix
        ONNXRUNTIME_CFLAGS="-idirafter $und_prefix/$und_directory"
        AC_DEFINE([ONNXRUNTIME_LIBRARY], ["libonnxruntime.so"], [ONNX Runtime's library.])])
    done
  done
  AC_MSG_RESULT([$und_found])
  AM_CONDITIONAL([HAVE_ONNXRUNTIME], [test "$und_found" != no])
  AS_IF([test "$und_found" = no && test "${with_onnxruntime:-no}" != no],
    [AC_MSG_ERROR([onnxruntime_c_api.h not found; check --with-onnxruntime])])

  AS_CASE([$with_onnxruntime], [''|yes|no], [], [
    und_library=$und_found/lib/libonnxruntime.so
    AS_IF([test ! -f "$und_library"], [AC_MSG_ERROR([$und_library not found])])
    ONNXRUNTIME_FILES=$und_library
    for und_file in `ldd "$und_library"`; do
      AS_CASE([$und_file], ["$und_found"/*], [ONNXRUNTIME_FILES="$ONNXRUNTIME_FILES $und_file"])
    done
    AC_DEFINE([ONNXRUNTIME_DIRECTORY], ["undiffuse-onnxruntime"],
      [The directory of ONNX Runtime's private copy, relative to libundiffuse.])])

  # A process loads one libstdc++, and oneDNN loads it first. If ONNX Runtime bundles a newer one,
  # as conda-forge's does, the program must link that one directly.
  und_cxx=$und_found/lib/libstdc++.so.6
  AS_IF([test -n "$ONNXRUNTIME_FILES" && test -f "$und_cxx"], [
    ONNXRUNTIME_LDFLAGS="-Wl,-rpath,'\$\$ORIGIN/undiffuse-onnxruntime' -Wl,-rpath,\$(onnxruntimedir)"
    ONNXRUNTIME_LDFLAGS="$ONNXRUNTIME_LDFLAGS -Wl,--push-state,--no-as-needed,$und_cxx,--pop-state"])
  AC_SUBST([ONNXRUNTIME_CFLAGS])
  AC_SUBST([ONNXRUNTIME_FILES])
  AC_SUBST([ONNXRUNTIME_LDFLAGS])
])
