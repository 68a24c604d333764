/* Interprets one field as a number or as a missing value. */
#ifndef UND_DATA_FILE_CSV_FIELD_H
#define UND_DATA_FILE_CSV_FIELD_H

typedef struct number_format {
    char decimal_separator; /* '.' or ',' */
    bool has_grouping;      /* the other of the two may separate thousands; a space always may */
} number_format;

/* Returns false unless the whole field is a finite decimal number. */
bool und_csv_parse_number(const char *field, number_format format, double *value);

/* These accept either decimal separator. */
bool und_csv_is_number(const char *field);
bool und_csv_is_integer(const char *field);

/* Whether the field is empty, or a placeholder such as NA or #DIV/0!. */
bool und_csv_is_missing(const char *field);
/* The same for a class name, which may be a word such as "None". */
bool und_csv_is_missing_label(const char *field);

#endif
