# Passes the output of `cargo test` on, with the tests that said they were skipped counted as that.
# Rust's test harness has no such result for a test that has started.

match($0, /skipped [^ ]+: /) {
    name = substr($0, RSTART + 8, RLENGTH - 10)
    if (!(name in reasons)) skipped_here++
    reasons[name] = substr($0, RSTART + RLENGTH)
    # With one thread, the harness has already begun the test's line.
    if (RSTART > 1) begun = substr($0, 1, RSTART - 1)
    next
}

begun != "" {
    $0 = begun $0
    begun = ""
}

/^test .* \.\.\. ok$/ && $2 in reasons {
    $NF = "skipped: " reasons[$2]
}

/^test result: / {
    $4 -= skipped_here
    passed += $4
    failed += $6
    ignored += $8
    skipped += skipped_here
    $5 = "passed; " (skipped_here + 0) " skipped;"
    skipped_here = 0
    split("", reasons)
}

{
    print
    fflush()
}

END {
    printf "In all: %d passed, %d failed, %d skipped, and %d left to .ci/release\n", passed, failed, skipped, ignored
}
