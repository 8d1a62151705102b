//! Keeping secrets out of quoted lines.

use rowtide_core::options::is_secret;

const QUOTES: [char; 6] = ['\'', '"', '`', '‘', '’', '”'];

/// The script with its secrets starred out, and every offset as it was. It needs no parse, as there may be none.
pub fn redact(text: &str) -> String {
    let is_name = |c: char| c.is_alphanumeric() || "._-".contains(c);
    let (mut shown, mut rest) = (String::new(), text);
    while let Some(start) = rest.find(is_name) {
        let end = rest[start..].find(|c| !is_name(c)).map_or(rest.len(), |length| start + length);
        let (name, after) = (&rest[start..end], &rest[end..]);
        let value = after.trim_start_matches(QUOTES).trim_start().trim_start_matches(['=', ':']).trim_start();
        let between = &after[..after.len() - value.len()];
        let is_option = between.starts_with('\'') || between.contains(['=', ':']);
        let length = match is_option && name.len() < 200 && may_be_secret(name) && !value.starts_with("'${") {
            true => value_length(value),
            false => 0,
        };
        let kept = if length > 0 { rest.len() - value.len() } else { end };
        shown.push_str(&rest[..kept]);
        shown.push_str(&"*".repeat(length));
        rest = &rest[kept + length..];
    }
    shown + rest
}

/// The legacy `connector.properties.0.value` may be of any property, which another option names.
fn may_be_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    is_secret(&name) || (name.starts_with("connector.properties.") && name.ends_with(".value"))
}

/// To the end of its line, unless it is plain that the next option starts earlier.
fn value_length(value: &str) -> usize {
    let line = &value[..value.find(['\r', '\n']).unwrap_or(value.len())];
    let closes = |(at, _): &(usize, &str)| {
        let next = line[at + 1..].strip_prefix(',').map(str::trim_start);
        *at > 0 && next.is_some_and(|next| next.starts_with('\'') && !next.starts_with("''"))
    };
    line.match_indices('\'').find(closes).map_or(line.len(), |(at, _)| at + 1)
}
