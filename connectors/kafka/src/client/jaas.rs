//! The account in a `sasl.jaas.config`. No message here quotes any of its text.

use rowtide_core::{Error, Result};
use secrecy::SecretString;

#[derive(Clone)]
pub struct Account {
    pub user: String,
    pub password: SecretString,
}

/// `MODULE FLAG NAME=VALUE... ;`. The module's package is left unread, as Flink's jars rename it.
pub fn account(text: &str) -> Result<Account> {
    let wrong = |cause: &str| {
        Error::job(cause).remedy(
            "write the class PlainLoginModule or ScramLoginModule, `required`, the user's name and the password \
             as Java has them, each in double quotes, and `;`",
        )
    };
    let tokens = tokens(text).ok_or_else(|| wrong("a quote is not closed"))?;
    let tokens = tokens.strip_suffix(&[Token::Sign(';')]).unwrap_or(&tokens);
    let [Token::Text(module), Token::Text(_), settings @ ..] = tokens else {
        return Err(wrong("it does not start with a login module and a flag"));
    };
    if !["PlainLoginModule", "ScramLoginModule"].contains(&module.rsplit('.').next().unwrap_or_default()) {
        return Err(wrong("its login module is not supported: only those for PLAIN and SCRAM are"));
    }
    let (mut user, mut password) = (None, None);
    for setting in settings.chunks(3) {
        let [Token::Text(name), Token::Sign('='), Token::Text(value)] = setting else {
            return Err(wrong("it is not one login module with settings of the form name=\"value\""));
        };
        match name.as_str() {
            "username" => user = Some(value.clone()),
            "password" => password = Some(value.as_str().into()),
            "tokenauth" if value.eq_ignore_ascii_case("true") => {
                return Err(wrong("delegation tokens are not supported"));
            }
            // Java's modules pass over the others too.
            _ => {}
        }
    }
    let (user, password) = user.zip(password).ok_or_else(|| wrong("it lacks `username` or `password`"))?;
    Ok(Account { user, password })
}

#[derive(PartialEq)]
enum Token {
    Text(String),
    Sign(char),
}

/// As Java's `StreamTokenizer` cuts it.
fn tokens(mut text: &str) -> Option<Vec<Token>> {
    let mut tokens = Vec::new();
    loop {
        text = text.trim_start();
        let Some(first) = text.chars().next() else { return Some(tokens) };
        text = match first {
            '/' if text.starts_with("/*") => text.split_once("*/").map_or("", |(_, rest)| rest),
            '/' if text.starts_with("//") => text.split_once('\n').map_or("", |(_, rest)| rest),
            '=' | ';' => {
                tokens.push(Token::Sign(first));
                &text[1..]
            }
            '"' | '\'' => {
                let (value, rest) = quoted(&text[1..], first)?;
                tokens.push(Token::Text(value));
                rest
            }
            _ => {
                let end = text.find(|c: char| c.is_whitespace() || "=;\"'".contains(c)).unwrap_or(text.len());
                tokens.push(Token::Text(text[..end].to_owned()));
                &text[end..]
            }
        };
    }
}

/// The text up to the closing quote, and what follows that.
fn quoted(text: &str, quote: char) -> Option<(String, &str)> {
    let (mut value, mut rest) = (String::new(), text.chars());
    loop {
        value.push(match rest.next()? {
            next if next == quote => return Some((value, rest.as_str())),
            '\\' => match rest.next()? {
                first @ '0'..='7' => {
                    let mut code = first as u8 - b'0';
                    for _ in 0..if first <= '3' { 2 } else { 1 } {
                        let Some(digit) = rest.clone().next().and_then(|next| next.to_digit(8)) else { break };
                        code = code * 8 + digit as u8;
                        rest.next();
                    }
                    code.into()
                }
                next => "abfnrtv".find(next).map_or(next, |place| b"\x07\x08\x0c\n\r\t\x0b"[place].into()),
            },
            next => next,
        });
    }
}
