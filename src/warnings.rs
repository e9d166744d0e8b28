//! What a user should know about a result, in the same words everywhere.

/// Says how many hypotheses did not end, if any.
pub(crate) fn stopped(count: usize) -> Option<String> {
    (count > 0).then(|| format!("{count} hypotheses did not end, and were stopped at the length limit"))
}

/// Says how many texts an encoder cut short, if any.
pub(crate) fn cut(count: usize) -> Option<String> {
    (count > 0).then(|| {
        format!("{count} texts were longer than the encoder reads; their vectors cover only their start")
    })
}
