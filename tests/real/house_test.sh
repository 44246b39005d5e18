#!/usr/bin/env bash
# Checks what the libraries export and need, and that the tree and the manual keep up with the code.
# shellcheck source=tests/support/tap.sh
. tests/support/tap.sh
set -o pipefail
export LC_ALL=C

# These are the folders of src/, and the public headers that each may include beside convene.h.
declare -A MAY_USE=(
    [base]='convene/platform.h convene/transport.h openssl'
    [wire]='base'
    [topology]='base'
    [transport]='base wire convene/carrier.h convene/platform.h convene/transport.h'
    [coll]='base wire topology'
    [diagnose]='base wire coll'
    [link]='base wire convene/transport.h'
    [membership]='base wire link'
    [overlay]='base wire topology link membership'
    [bootstrap]='base wire topology transport link membership overlay convene/platform.h convene/transport.h'
    [engine]='base wire topology transport coll diagnose link membership overlay bootstrap convene'
    [service]='base wire topology diagnose link/observer.h overlay engine'
    [api]='base wire topology transport coll diagnose link bootstrap engine service convene'
    [pmi]='base convene'
    [sim]='base convene'
    [run]='base convene'
    [status]='base wire transport link api'
)

exported() { nm -Dg --defined-only "$BUILD"/lib/*.so | awk 'NF == 3 && $2 != "A" { print $3 }'; }
exported_names() { exported | sed 's/@.*//' | sort; }

declared_names() {
    cat "$@" | cc -E -P -Iinclude - | grep -v '^typedef' |
        grep -oE '\bconvene_[a-z0-9_]+\([^*]' | sed 's/(.*//' | sort -u
}

assert_none() { [[ -z $2 ]] || fail "$1: ${2//$'\n'/ }"; }

libraries_define_only_their_own_names() {
    local names
    names=$(exported && nm -g --defined-only "$BUILD/lib/libconvene.a" | awk 'NF == 3 { print $3 }')
    assert_contains "$names" convene_open@@CONVENE_1.0
    assert_none "global names outside convene_" "$(grep -v '^convene_' <<<"$names")"
}

exports_are_what_the_headers_declare() {
    declared_names include/*.h include/convene/*.h >"$SCRATCH/declared"
    [[ -e $BUILD/lib/libconvene-pmix.so ]] || sed -i /^convene_pmix_/d "$SCRATCH/declared"
    assert_none "declared, but not defined or not in a version script such as src/convene.map" \
        "$(exported_names | comm -13 - "$SCRATCH/declared")"
    assert_none "exported, but in no header" "$(exported_names | comm -23 - "$SCRATCH/declared")"
}

shared_library_needs_only_libc_and_libcrypto() {
    local dynamic allowed='libc|libcrypto|ld-linux.*|libpthread|libdl' # the last three are libc's
    dynamic=$(readelf -d "$BUILD/lib/libconvene.so")
    assert_contains "$dynamic" 'soname: [libconvene.so.1]'
    assert_contains "$dynamic" '[libcrypto.so'
    assert_none "it needs" "$(sed -n 's/.*(NEEDED).*\[\(.*\)\.so.*/\1/p' <<<"$dynamic" |
        grep -vxE "$allowed${SANITIZE:+|lib[a-z]*san|libm|libgcc_s}")"
}

headers_compile_alone_as_c99() {
    local header
    for header in include/*.h include/convene/*.h; do
        cc -std=c99 -pedantic -Wall -Wextra -Werror -fsyntax-only -Iinclude -x c "$header"
    done
    assert_none "public headers include" "$(grep -rh '^#include' include |
        grep -vE '<(convene|std|sys/)')"
}

folders_include_only_what_they_may() {
    local file used room wrong=
    while IFS=: read -r file used; do
        room=${file#src/} room=${room%%/*}
        [[ $used == *..* || " $room ${MAY_USE[$room]} " != *" "@("$used"|"${used%%/*}")" "* ]] &&
            wrong+="$file:$used "
    done < <(grep -rE '^ *# *include ("[^"]*/|<(convene/|openssl/))' src --include='*.[ch]' |
        sed -E 's/: *# *include .([^">]*).*/:\1/')
    assert_none "not allowed" "$wrong"
}

# Prints lines of "FILE FILE SYMBOL": the first needs that of the second. The names of a program or
# a module stay in its room.
uses() {
    local objects
    mapfile -t objects < <(find src -name '*.c' | sed "s|^|$BUILD/obj/|; s/c$/o/" | xargs ls 2>/dev/null)
    nm -Ag "${objects[@]}" | sed "s|^$BUILD/obj/src/||; s/\.o:[0-9a-f ]* \([A-Za-z]\) / \1 /" | awk '
        function room(file) { sub("/.*", "", file); return file }
        $2 == "U" { needs[++count] = $1 " " $3; next }
        { own[room($1), $3] = $1 }
        $1 !~ /^(pmi|sim|run|status|transport.ofi)\// || $3 ~ /^convene_/ { shared[$3] = $1 }
        END {
            for (i = 1; i <= count; i++) {
                split(needs[i], need, " ")
                home = own[room(need[1]), need[2]]
                if (!home) home = shared[need[2]]
                if (home) print need[1], home, need[2]
            }
        }'
}

no_circle_of_files_crosses_a_folder_or_has_more_than_8() {
    uses >"$SCRATCH/uses"
    assert_contains "$(<"$SCRATCH/uses")" 'link/send link/channel channel_send'
    assert_none "circles" "$(awk '
        function folder(file) { sub("/[^/]*$", "", file); return file }
        function walk(from, at,    i, to) {
            for (i = 1; i <= degree[at]; i++) {
                to = edge[at, i]
                if (!((from, to) in reaches)) { reaches[from, to]; walk(from, to) }
            }
        }
        !seen[$1, $2]++ { edge[$1, ++degree[$1]] = $2; files[$1] }
        END {
            for (file in files) walk(file, file)
            for (file in files) {
                size = crosses = 0
                for (other in files) {
                    if (!((file, other) in reaches && (other, file) in reaches)) continue
                    size++
                    crosses += folder(other) != folder(file)
                }
                if (size > 8 || crosses) print file
            }
        }' "$SCRATCH/uses" | sort)"
}

# A room uses only those before it. The others have base and the public API alone.
objects_use_only_the_rooms_that_they_may() {
    local order=' base wire topology transport coll diagnose link membership overlay bootstrap engine'
    order+=' service api status '
    local file home symbol room allowed wrong=
    while read -r file home symbol; do
        room=${file%%/*}
        allowed=${order%% "$room" *}
        [[ $order == *" $room "* ]] || allowed=' base'
        [[ $order != *" $room "* && $symbol == convene_* ]] ||
            [[ "$allowed $room " == *" ${home%%/*} "* ]] || wrong+="$file:$symbol "
    done < <(uses)
    assert_none "not allowed" "$wrong"
}

# With progress=thread any thread may call. Only convene_post does without the lock.
calls_on_a_handle_take_its_lock() {
    local calls
    calls=$(find src/{api,engine,service} -name "*.c" -exec cat {} + | tr '\n' '\r' | grep -oP \
        '\r(?!static)[a-z][\w ]*[ *]\Kconvene_\w+\(\s*(const )?convene_(context|group|op|request) \*[^;{]*\{\s*\w+' |
        sed -E 's/\(.*\{\s*/ /')
    assert_contains "$calls" 'convene_wait LOCK_OF'
    assert_none "their first statement is not LOCK(context) or LOCK_OF(handle)" \
        "$(grep -vE '^convene_post | LOCK(_OF)?$' <<<"$calls" | cut -d ' ' -f 1)"
}

every_public_call_is_in_the_manual() {
    awk '/^\.Sh/ { naming = $2 == "NAME" } naming && /^\.Nm/ { print $2 }' man/*.3 |
        sort >"$SCRATCH/named"
    assert_none "named by two pages" "$(uniq -d "$SCRATCH/named")"
    assert_none "no section 3 page names" \
        "$(declared_names include/*.h include/convene/*.h | comm -23 - "$SCRATCH/named")"
}

every_reference_to_our_pages_leads_somewhere() {
    awk '/^\.Sh/ { naming = $2 == "NAME" }
        naming && /^\.Nm/ { print $2, substr(FILENAME, length(FILENAME)) }' man/* |
        sort >"$SCRATCH/named"
    assert_none "no such page" "$(grep -ohE 'Xr convene[a-z0-9_-]* [0-9]' man/* | cut -c4- |
        sort -u | comm -23 - "$SCRATCH/named")"
}

every_setting_is_in_the_manual() {
    cc -Iinclude ${SANITIZE:+"-fsanitize=$SANITIZE"} -o "$SCRATCH/settings" -x c - \
        -L"$BUILD/lib" -Wl,-rpath,"$BUILD/lib" -lconvene <<'END'
#include <convene.h>
#include <stdio.h>
int main(void) {
    for (int i = 0; convene_setting_name(i); i++) puts(convene_setting_name(i));
}
END
    "$SCRATCH/settings" | sort >"$SCRATCH/known"
    grep -qx timeout "$SCRATCH/known"
    assert_none "convene-settings(7) lacks" "$(grep '^\.It' man/convene-settings.7 | tr ' ' '\n' |
        sort -u | comm -13 - "$SCRATCH/known")"
}

help_agrees_with_each_page() {
    local program name
    for program in "$BUILD"/bin/*; do
        name=${program##*/}
        "$program" --help | grep -oE -- '--[a-z][a-z0-9-]*' | sort -u >"$SCRATCH/help"
        sed 's/\\-/-/g' "man/$name.1" | grep -oE 'Fl -[a-z][a-z0-9-]*' | sed 's/Fl /-/' |
            sort -u >"$SCRATCH/page"
        assert_none "only in $name --help" "$(comm -23 "$SCRATCH/help" "$SCRATCH/page")"
        assert_none "only in man/$name.1" "$(comm -13 "$SCRATCH/help" "$SCRATCH/page")"
    done
}

run_cases libraries_define_only_their_own_names exports_are_what_the_headers_declare \
    shared_library_needs_only_libc_and_libcrypto headers_compile_alone_as_c99 \
    folders_include_only_what_they_may calls_on_a_handle_take_its_lock \
    no_circle_of_files_crosses_a_folder_or_has_more_than_8 \
    objects_use_only_the_rooms_that_they_may every_public_call_is_in_the_manual \
    every_reference_to_our_pages_leads_somewhere every_setting_is_in_the_manual \
    help_agrees_with_each_page
