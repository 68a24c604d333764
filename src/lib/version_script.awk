# Prints the linker version script of libundiffuse. The input is its source files, where an
# exported declaration begins its line with UND_API or UND_PRIVATE_API.

/^(\[\[.*\]\] )?UND_(PRIVATE_)?API / {
    node = /UND_PRIVATE_API/ ? "private" : "public"
}

# The declared name is the first one that "(", "[" or ";" follows, on this line or a later one.
node && match($0, /und_[a-z0-9_]+[[(;]/) {
    symbols[node] = symbols[node] "    " substr($0, RSTART, RLENGTH - 1) ";\n"
    node = ""
}

END {
    printf "UNDIFFUSE_2 {\n  global:\n%s  local: *;\n};\n", symbols["public"]
    printf "UNDIFFUSE_PRIVATE {\n  global:\n%s};\n", symbols["private"]
}
