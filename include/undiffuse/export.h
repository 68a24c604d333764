/* libundiffuse is built with hidden visibility. */
#ifndef UNDIFFUSE_EXPORT_H
#define UNDIFFUSE_EXPORT_H

/* Marks a function or object of the plugin API. */
#define UND_API __attribute__((visibility("default")))

#endif
