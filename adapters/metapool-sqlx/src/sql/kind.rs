//! Which statements are known to leave a connection as they found it.
//!
//! A wrong "no" costs one round trip and a wrong "yes" loses someone's data, so nothing here
//! depends on how a server reads quotes: whatever is in doubt is a "no".

/// First words of statements that cannot open a transaction on any supported database.
///
/// `CALL`, `DO`, `EXECUTE` and `SET` are left out: they can, directly or through `autocommit`.
const SELF_CONTAINED: [&str; 8] = [
    "select", "insert", "update", "delete", "with", "values", "replace", "merge",
];

/// Whether `sql` is certainly one statement that cannot open a transaction.
pub(crate) fn is_self_contained(sql: &str) -> bool {
    starts_with_one_of(sql, &SELF_CONTAINED) && is_single(sql)
}

/// Whether `sql` is certainly one statement with no commit that could fail after its first row.
pub(crate) fn only_reads(sql: &str) -> bool {
    let writes = || {
        sql.split(|c: char| !c.is_ascii_alphabetic())
            .any(|word| is_one_of(word, &["insert", "update", "delete", "replace"]))
    };
    is_single(sql)
        && (starts_with_one_of(sql, &["select", "values"])
            || starts_with_one_of(sql, &["with"]) && !writes())
}

/// A semicolon inside a literal counts too, which errs on the safe side.
fn is_single(sql: &str) -> bool {
    sql.split_once(';')
        .is_none_or(|(_, rest)| rest.trim_ascii().is_empty())
}

fn is_one_of(word: &str, words: &[&str]) -> bool {
    words.iter().any(|known| word.eq_ignore_ascii_case(known))
}

fn starts_with_one_of(sql: &str, words: &[&str]) -> bool {
    first_word(sql).is_some_and(|word| is_one_of(word, words))
}

/// The first word, unless it follows a comment that the databases read differently.
fn first_word(mut sql: &str) -> Option<&str> {
    loop {
        sql = sql.trim_start_matches(|c: char| c.is_ascii_whitespace() || c == '(');
        if let Some(rest) = sql.strip_prefix("--") {
            let (comment, rest) = rest.split_once('\n')?;
            // Only PostgreSQL ends a comment at a lone carriage return.
            if comment.trim_end().contains('\r') {
                return None;
            }
            sql = rest;
        } else if let Some(rest) = sql.strip_prefix("/*") {
            let (comment, rest) = rest.split_once("*/")?;
            // PostgreSQL nests comments, and MySQL runs those that start with a `!`.
            let nests = comment.contains("/*") || comment.ends_with('/');
            if nests || comment.starts_with('!') || comment.starts_with("M!") {
                return None;
            }
            sql = rest;
        } else {
            let ends_word = |c: char| c.is_ascii() && !c.is_ascii_alphanumeric() && c != '_';
            return sql.split(ends_word).next();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn single_queries_and_writes_are_self_contained() {
        for sql in [
            "select 1",
            "\n  SELECT*FROM t;\n",
            "(select 1) union (select 2)",
            "-- name: add\r\n/* app=shop */ Insert into t values ($1)",
            "with gone as (delete from t returning id) select * from gone",
        ] {
            assert!(is_self_contained(sql), "{sql}");
        }
    }

    #[test]
    fn whatever_might_open_a_transaction_is_not() {
        for sql in [
            "",
            "begin",
            "START TRANSACTION",
            "savepoint a",
            "set autocommit = 0",
            "call opens_one()",
            "select 1; begin",
            r"select '\'; begin; -- '",
            "select_label: begin end",
            "/* /* */ select */ begin",
            "/* /*/ select */ */ begin",
            "/*! begin -- */ select",
            "/*M! begin -- */ select",
            "--\rbegin --\nselect",
            "/* select",
        ] {
            assert!(!is_self_contained(sql), "{sql}");
        }
    }

    #[test]
    fn a_write_behind_a_with_clause_is_not_a_read() {
        assert!(only_reads("select updated from t"));
        assert!(only_reads("with a as (select 1) select * from a"));
        assert!(!only_reads(
            "with a as (select 1) INSERT into t select * from a returning id"
        ));
        assert!(!only_reads("delete from t returning id"));
        assert!(!only_reads("select 1; delete from t"));
    }
}
