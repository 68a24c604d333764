/* Reports a fatal signal with the stage and plugin that caused it. */
#ifndef UND_CLI_CRASH_HANDLER_H
#define UND_CLI_CRASH_HANDLER_H

/* After the report, the signal takes its previous action, so core dumps and sanitizers work. */
void und_install_crash_handler();

#endif
