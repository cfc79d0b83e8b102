//! SQL without its literals and comments, fit to show an operator.

/// The longest text that [`redact`] returns, in bytes, before its closing ellipsis.
const LIMIT: usize = 300;

/// How a database quotes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// `$tag$` strings, backslashes in `E''` only, nested comments.
    Postgres,
    /// Backslashes in every string, `"` strings, `#` comments.
    MySql,
    /// No backslashes; `"` falls back to being a string.
    Sqlite,
}

/// Replaces each literal with `?`, drops comments and folds whitespace.
pub(crate) fn redact(sql: &str, syntax: Syntax) -> String {
    let mut out = String::new();
    let mut rest = sql;
    while !rest.is_empty() && out.len() <= LIMIT {
        let (token, len) = next_token(rest, syntax);
        match token {
            Token::Space if out.is_empty() || out.ends_with(' ') => {}
            Token::Space => out.push(' '),
            Token::Literal => out.push('?'),
            Token::Text => {
                let text = rest[..len].chars().filter(|c| !c.is_control());
                out.extend(text.take(LIMIT + 1));
            }
        }
        rest = &rest[len..];
    }
    if out.len() > LIMIT {
        out.truncate(out.floor_char_boundary(LIMIT));
        out.push('…');
    }
    out.truncate(out.trim_end().len());
    out
}

enum Token {
    Space,
    Literal,
    Text,
}

/// The kind and length of the token that starts `sql`. One left open runs to the end.
fn next_token(sql: &str, syntax: Syntax) -> (Token, usize) {
    let postgres = syntax == Syntax::Postgres;
    let mysql = syntax == Syntax::MySql;
    let line = || sql.find('\n').unwrap_or(sql.len());
    match sql.as_bytes() {
        [b'-', b'-', next, ..] if mysql && !next.is_ascii_whitespace() => (Token::Text, 1),
        [b'-', b'-', ..] => (Token::Space, line()),
        [b'#', ..] if mysql => (Token::Space, line()),
        [b'/', b'*', ..] => (Token::Space, comment(sql, postgres)),
        [b'e' | b'E', b'\'', ..] if postgres => (Token::Literal, 1 + quoted(&sql[1..], true)),
        [b'\'', ..] => (Token::Literal, quoted(sql, mysql)),
        [b'"', ..] if !postgres => (Token::Literal, quoted(sql, mysql)),
        [b'"', ..] => (Token::Text, quoted(sql, false)),
        [b'`', ..] if !postgres => (Token::Text, quoted(sql, false)),
        [b'[', ..] if syntax == Syntax::Sqlite => (Token::Text, sql.find(']').unwrap_or(1)),
        [b'$', ..] if postgres => match dollar_quoted(sql) {
            Some(len) => (Token::Literal, len),
            None => (Token::Text, 1 + run(&sql[1..], |b| b.is_ascii_digit())),
        },
        [b'?', ..] => (Token::Text, 1 + run(&sql[1..], |b| b.is_ascii_digit())),
        [b'0'..=b'9', ..] => (Token::Literal, run(sql, |b| in_word(b) || b == b'.')),
        [first, ..] if first.is_ascii_whitespace() => (Token::Space, 1),
        _ => (Token::Text, run(sql, in_word).max(1)),
    }
}

fn in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

fn run(sql: &str, accept: impl Fn(u8) -> bool) -> usize {
    sql.bytes().take_while(|&byte| accept(byte)).count()
}

fn quoted(sql: &str, backslashes: bool) -> usize {
    let bytes = sql.as_bytes();
    let mut at = 1;
    while let Some(&byte) = bytes.get(at) {
        let is_quote = byte == bytes[0];
        if backslashes && byte == b'\\' || is_quote && bytes.get(at + 1) == Some(&byte) {
            at += 1;
        } else if is_quote {
            return at + 1;
        }
        at += 1;
    }
    sql.len()
}

fn comment(sql: &str, nests: bool) -> usize {
    let (mut at, mut depth) = (2, 1_usize);
    while depth > 0 {
        match sql.as_bytes().get(at..at + 2) {
            Some(b"*/") => (at, depth) = (at + 2, depth - 1),
            Some(b"/*") if nests => (at, depth) = (at + 2, depth + 1),
            Some(_) => at += 1,
            None => return sql.len(),
        }
    }
    at
}

fn dollar_quoted(sql: &str) -> Option<usize> {
    let name = run(&sql[1..], |byte| in_word(byte) && byte != b'$');
    let tag = sql.get(..name + 2).filter(|tag| tag.ends_with('$'))?;
    let body = sql[tag.len()..].find(tag);
    Some(body.map_or(sql.len(), |body| body + 2 * tag.len()))
}

#[cfg(test)]
mod tests {
    use super::Syntax::{MySql, Postgres, Sqlite};
    use super::*;

    #[test]
    fn literals_and_comments_go_and_the_shape_stays() {
        for (syntax, sql, expected) in [
            (
                Postgres,
                "select a1,\n 'it''s' from \"T\" where b = $1 and c > 4.2e1 -- x",
                "select a1, ? from \"T\" where b = $1 and c > ?",
            ),
            (
                Postgres,
                r"select 'a\', E'b\'c', $$d'$$, $t$e$$f$t$",
                "select ?, ?, ?, ?",
            ),
            (Postgres, "/* a /* b */ c */ select 'open", "select ?"),
            (
                MySql,
                r#"select 'a\'b', "c", `d`, 0xff, 1--'e' # f"#,
                "select ?, ?, `d`, ?, ?--?",
            ),
            (
                Sqlite,
                r#"select x'00', "a", [it's], 'b\', ?1"#,
                "select x?, ?, [it's], ?, ?1",
            ),
        ] {
            assert_eq!(redact(sql, syntax), expected);
        }
    }

    #[test]
    fn any_text_gives_a_short_printable_line() {
        let pieces: Vec<_> = "' \" ` $ $a$ e \\ /* */ -- # [ ] é 1 ? \n \u{1b} word"
            .split(' ')
            .collect();
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..3_000 {
            let sql: String = (0..rng.usize(..200))
                .map(|_| pieces[rng.usize(..pieces.len())])
                .collect();
            for syntax in [Postgres, MySql, Sqlite] {
                let shown = redact(&sql, syntax);
                assert!(shown.len() <= LIMIT + '…'.len_utf8());
                assert!(!shown.contains(char::is_control), "{shown:?}");
            }
        }
    }
}
