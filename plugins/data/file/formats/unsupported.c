/* Recognizes the formats that have no reader, to say how to convert them. */
#include "data/file/reader.h"

#include <undiffuse/text.h>

static const char matlab_fix[] = "save it again with save(FILE, '-v7.3'), or with writematrix";
static const char netcdf_fix[] = "convert it with `nccopy -k nc4 OLD.nc NEW.nc`";
static const char table_fix[] = "export it as CSV";
static const char image_fix[] = "convert it to PNG";
static const char archive_fix[] = "decompress it first";

static const struct {
    const char *signature, *name, *fix;
} formats[] = {
    {"MATLAB 5.0", "a MATLAB MAT-file of version 5 to 7", matlab_fix},
    {"CDF\1", "a netCDF-3 (classic) file", netcdf_fix},
    {"CDF\2", "a netCDF-3 (64-bit offset) file", netcdf_fix},
    {"CDF\5", "a netCDF-3 (64-bit data) file", netcdf_fix},
    {"\x89HDF", "an HDF5 file compressed with gzip", archive_fix},
    {"\x0E\3\x13\1", "an HDF4 file", "convert it with h4toh5"},
    {"PK\3\4", "a zip archive, as .xlsx and .npz files are",
     "extract it, or export it as CSV or .npy"},
    {"\xD0\xCF\x11\xE0", "an Excel .xls workbook", table_fix},
    {"PAR1\x15", "a Parquet file", table_fix},
    {"ARROW1", "an Arrow or Feather file", table_fix},
    {"<stata_dta>", "a Stata file", table_fix},
    {"SQLite format 3", "an SQLite database", table_fix},
    {"RDX2\n", "an R workspace", "export the table with write.csv"},
    {"RDX3\n", "an R workspace", "export the table with write.csv"},
    {"\x80\2", "a Python pickle", "save the array with numpy.save"},
    {"\x80\3", "a Python pickle", "save the array with numpy.save"},
    {"\x80\4", "a Python pickle", "save the array with numpy.save"},
    {"\x80\5", "a Python pickle", "save the array with numpy.save"},
    {"\xFF\xD8\xFF", "a JPEG image", image_fix},
    {"GIF87a", "a GIF image", image_fix},
    {"GIF89a", "a GIF image", image_fix},
    {"II*", "a TIFF image", image_fix},
    {"BZh91AY", "a bzip2 archive", archive_fix},
    {"\xFD"
     "7zXZ",
     "an xz archive", archive_fix},
    {"\x28\xB5\x2F\xFD", "a Zstandard archive", archive_fix},
};

bool und_file_check_supported(const read_context *context, file_buffer file)
{
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
        if (und_starts_with(file.bytes, file.size, formats[i].signature))
            return REJECT(context, "the file is %s, which is not supported; %s", formats[i].name,
                          formats[i].fix);
    return true;
}
