#!/usr/bin/env bash
# build.sh VERSION FOLDER: compiles the peer against that Storm, and writes FOLDER/classpath.
set -euo pipefail
version=$1
mkdir -p "$2"
out=$(cd "$2" && pwd)
cd "$(dirname "$0")"

major=${version%%.*}
case $major in
    0) artifact=storm-core package=backtype.storm folders=(adapters/0 adapters/clojure) ;;
    1) artifact=storm-core package=org.apache.storm folders=(adapters/1 adapters/clojure) ;;
    *) artifact=storm-client package=org.apache.storm folders=(adapters/2) ;;
esac

mvn --batch-mode --quiet dependency:build-classpath -DincludeScope=runtime \
    -Dstorm.artifact="$artifact" -Dstorm.version="$version" -Dmdep.outputFile="$out/jars"

# Storm 1.0 renamed its package, so the shared sources are renamed to match.
rm -rf "$out/src" "$out/classes"
mkdir "$out/src"
find core "${folders[@]}" -name '*.java' | while read -r source; do
    sed "s/org\.apache\.storm/$package/g" "$source" > "$out/src/${source##*/}"
done
jars=$(cat "$out/jars")
javac -proc:none -nowarn -XDsuppressNotes -cp "$jars" -d "$out/classes" "$out"/src/*.java
echo "$out/classes:$jars" > "$out/classpath"
