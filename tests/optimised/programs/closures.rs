// Its closure is inlined into the standard library's iterators, and its test into the test runner's call.
fn digest(rounds: u64) -> u64 {
    (0..rounds)
        .map(|n| (0..200).fold(n, |x, k| x.wrapping_mul(6364136223846793005) ^ (x >> 29) ^ k)) /* the hot line */
        .fold(0, u64::wrapping_add)
}

#[test]
fn digests() {
    assert_ne!(digest(std::env::args().count() as u64 * 400_000), 0);
}
