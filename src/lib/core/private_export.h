/* The symbols that libundiffuse exports for the program and its tests alone. */
#ifndef UND_CORE_PRIVATE_EXPORT_H
#define UND_CORE_PRIVATE_EXPORT_H

/* Not part of the plugin API: these may change in any release. */
#define UND_PRIVATE_API __attribute__((visibility("default")))

#endif
