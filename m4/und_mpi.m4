# Sets MPI_CFLAGS, MPI_LIBS and the conditional HAVE_MPI. Both variables may be given instead, for
# an MPI that pkg-config does not know.
AC_DEFUN([UND_MPI], [
  AC_ARG_WITH([mpi], [AS_HELP_STRING([--without-mpi], [do not distribute runs over MPI ranks])],
              [], [with_mpi=check])
  have_mpi=no
  AS_IF([test "$with_mpi" != no], [
    for mpi_package in mpi-c ompi-c mpich; do
      $PKG_CONFIG --exists $mpi_package && break
    done
    PKG_CHECK_MODULES([MPI], [$mpi_package], [have_mpi=yes], [
      AS_IF([test "$with_mpi" = yes], [AC_MSG_ERROR([MPI not found; set MPI_CFLAGS and MPI_LIBS])])
    ])
  ])
  AM_CONDITIONAL([HAVE_MPI], [test "$have_mpi" = yes])
])
