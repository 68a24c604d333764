#!/bin/sh
# Runs an installed undiffuse from an empty directory with a clean environment, and checks that
# everything it loads is under the installation prefix and not in the source tree.
# usage: installcheck.sh BINDIR LIBDIR INCLUDEDIR PKGDATADIR MANDIR
set -eu
bindir=$1 libdir=$2 includedir=$3 pkgdatadir=$4 mandir=$5
unset LD_LIBRARY_PATH UNDIFFUSE_PLUGIN_PATH MAKEFLAGS
PATH=$bindir:$PATH
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

expect_text() {
    grep -qF -- "$1" || {
        echo "installcheck: expected to find \"$1\"" >&2
        exit 1
    }
}

undiffuse plugins integrator/euler | expect_text "from $libdir/undiffuse-plugins/"
if ldd "$bindir/undiffuse" | grep -F .onnxruntime/; then
    echo "installcheck: the program loads libraries from the source tree" >&2
    exit 1
fi
undiffuse --help | expect_text "$pkgdatadir/experiments"
expect_text '"definitions"' <"$pkgdatadir/experiment.schema.json"
expect_text plugin\\-new <"$mandir/man1/undiffuse.1"

undiffuse run "$pkgdatadir/experiments/first.yaml" --quiet >/dev/null
undiffuse show first.h5 >/dev/null
# Checking an experiment reads its data, so this shows that the data was installed beside it.
for experiment in "$pkgdatadir"/experiments/*.yaml; do
    undiffuse check "$experiment" >/dev/null
done

for kind in data process model integrator guide metric objective; do
    undiffuse plugin-new "$kind" "my_$kind" >/dev/null
    make -C "my_$kind" check >log
    expect_text "passed all" <log
done
PKG_CONFIG_PATH=$libdir/pkgconfig pkg-config --variable=includedir undiffuse |
    expect_text "$includedir"
expect_text "$libdir" <my_integrator/Makefile
cat >mine.yaml <<'END'
data: gaussian
stages:
  sample: {do: simulate, integrator: my_integrator, particles: 1000}
END
undiffuse run mine.yaml --plugin-dir my_integrator --quiet >/dev/null
echo "installcheck: the installation in $bindir works"
