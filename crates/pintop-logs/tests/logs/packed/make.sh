#!/bin/sh
# Makes the files beside it with the real tools, so that the tests need none of them.
set -eu
cd "$(dirname "$0")"
mkdir rank.7
echo 'ibv_reg_mr failed: Bad address' >rank.7/stderr
tar() { command tar --owner=0 --group=0 --numeric-owner "$@"; }

for tool in gzip xz zstd bzip2; do
    { echo step | $tool; $tool <rank.7/stderr; } >two-streams.$tool
done
tar -cJf job.tar.xz rank.7
zip -qr - rank.7 | cat >streamed.zip
tar -cz rank.7 | zip -q - - | cat >nested.zip

seq 999 | cat rank.7/stderr - | gzip | head -c 600 >cut.gz
head -c 30 job.tar.xz >cut.xz
head -c 100 streamed.zip >cut.zip
rm -f encrypted.zip
zip -qr -P secret encrypted.zip rank.7
seq 999 | xz | tail -c +99 >data
gzip <rank.7/stderr | gzip | gzip | gzip | gzip | gzip | gzip >deep.gz
rm -r rank.7
