# Sets HDF5_CFLAGS and HDF5_LIBS, adding the high-level library that pkg-config leaves out.
AC_DEFUN([UND_HDF5], [
  PKG_CHECK_MODULES([HDF5], [hdf5-serial], [], [PKG_CHECK_MODULES([HDF5], [hdf5])])
  HDF5_LIBS="$HDF5_LIBS -lhdf5_hl"
])
