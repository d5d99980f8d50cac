//! Command lines without their secrets. A profile is sent to others, and must not carry a token.

/// What stands in place of a secret.
const MASK: &str = "***";

/// A program and its arguments as one line, with the secrets among them masked.
pub fn masked_command<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    let (mut line, mut follows_secret_option) = (Vec::new(), false);
    for word in words {
        let word = word.as_ref();
        let name = word.split_once('=').map(|(name, _)| name).filter(|name| is_name(name));
        line.push(match name {
            _ if follows_secret_option && !word.starts_with("--") => MASK.to_owned(),
            Some(name) if is_secret_name(name) => format!("{name}={MASK}"),
            // Whoever reads the line can then tell where the program's path ends.
            _ if line.is_empty() && word.starts_with(['/', '.']) && word.contains(' ') => {
                format!("\"{}\"", mask_secrets(word))
            }
            _ => mask_secrets(word),
        });
        follows_secret_option = word.starts_with('-') && is_name(word) && is_secret_name(word);
    }
    line.join(" ")
}

/// `text` without the values of secret-looking options and variables, the passwords in its URLs,
/// and the access tokens of well-known services. It may be a whole command line, a script, or JSON.
pub fn mask_secrets(text: &str) -> String {
    let (mut masked, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(start) = rest.find(is_in_name) {
        let end = rest[start..].find(|it| !is_in_name(it)).map_or(rest.len(), |it| start + it);
        let (name, after) = (&rest[start..end], &rest[end..]);
        masked.push_str(&rest[..start]);
        masked.push_str(if is_access_token(name) { MASK } else { name });
        rest = after;
        if let Some(secret) = url_password(after).or_else(|| secret_value(name, after)) {
            masked.extend([&after[..secret.start], MASK]);
            rest = &after[secret.end..];
        }
    }
    masked + rest
}

fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-' | '.')
}

fn is_name(text: &str) -> bool {
    text.trim_start_matches('+').chars().all(is_in_name)
}

/// `--hf-token`, `db.password` and `WANDB_API_KEY` are secret. `--max-tokens` and `--tokenizer` are
/// not.
fn is_secret_name(name: &str) -> bool {
    const ANYWHERE: [&str; 6] =
        ["secret", "password", "passwd", "passphrase", "credential", "apikey"];
    const ENDINGS: [&str; 7] =
        ["token", "accesskey", "accesskeyid", "privatekey", "authorization", "cookie", "signature"];
    const LAST_WORDS: [&str; 10] =
        ["key", "pass", "pw", "pwd", "auth", "sig", "pat", "dsn", "jwt", "bearer"];
    let lower = name.to_ascii_lowercase();
    let joined = lower.replace(['_', '-', '.'], "");
    let last_word = lower.rsplit(['_', '-', '.']).next().unwrap_or_default();
    ANYWHERE.iter().any(|word| joined.contains(word))
        || ENDINGS.iter().any(|word| joined.ends_with(word))
        || LAST_WORDS.contains(&last_word)
        || name.ends_with("Key")
}

/// Recognises the tokens of Hugging Face, OpenAI and similar services, GitHub, GitLab, Slack, AWS,
/// Google, NVIDIA and Weights & Biases, and JSON web tokens.
fn is_access_token(word: &str) -> bool {
    const PREFIXES: [&str; 15] = [
        "hf_",
        "sk-",
        "ghp_",
        "gho_",
        "ghs_",
        "ghu_",
        "github_pat_",
        "glpat-",
        "xox",
        "AKIA",
        "ASIA",
        "AIza",
        "nvapi-",
        "wandb_v1_",
        "eyJ",
    ];
    /// No word of a file's name is this long.
    const RANDOM_LENGTH: usize = 16;
    PREFIXES.iter().any(|prefix| word.starts_with(prefix))
        && word.split(['_', '-', '.']).any(|part| part.len() >= RANDOM_LENGTH)
}

/// Where the password is in what follows the scheme of a URL.
fn url_password(after_scheme: &str) -> Option<std::ops::Range<usize>> {
    /// Longer than any password, and short enough that a text of many URLs takes linear time.
    const LONGEST: usize = 4096;
    let address = after_scheme.strip_prefix("://")?.as_bytes();
    let address = address[..address.len().min(LONGEST)].split(u8::is_ascii_whitespace).next()?;
    let colon = address.iter().position(|byte| matches!(byte, b':' | b'/' | b'['))?;
    // A password may well have a slash or an @ that nobody escaped.
    let at = address.iter().rposition(|byte| *byte == b'@')?;
    let password = address.get(colon + 1..at).filter(|_| address[colon] == b':')?;
    let port = password.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let is_port = port > 0 && password.get(port) == Some(&b'/');
    (!is_port).then_some("://".len() + colon + 1.."://".len() + at)
}

/// Where the value is in the text after a `name`, if that is a secret one.
fn secret_value(name: &str, after: &str) -> Option<std::ops::Range<usize>> {
    const QUOTES: [char; 3] = ['"', '\'', '\\'];
    is_secret_name(name).then_some(())?;
    let unquoted = after.trim_start_matches(QUOTES);
    // A colon follows a key of JSON or YAML, or a header of HTTP. It also follows plain words.
    let takes_colon = unquoted.len() < after.len() || name.len() > "pass".len();
    let value = match unquoted.chars().next()? {
        '=' => &unquoted[1..],
        ':' if takes_colon => unquoted[1..].trim_start(),
        ' ' | '\t' if name.starts_with('-') || name == "Bearer" => {
            Some(unquoted.trim_start()).filter(|next| !next.starts_with("--"))?
        }
        _ => return None,
    };
    let schemes = ["Bearer ", "Basic ", "Token ", "token "];
    let bare = value.trim_start_matches(QUOTES);
    let quote = value[..value.len() - bare.len()].chars().last().filter(|it| *it != '\\');
    let bare = schemes.iter().find_map(|scheme| bare.strip_prefix(scheme)).unwrap_or(bare);
    let length = match quote {
        Some(quote) => bare.find(quote),
        None => bare.find(char::is_whitespace),
    };
    let (start, length) = (after.len() - bare.len(), length.unwrap_or(bare.len()));
    (length > 0).then_some(start..start + length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_masked_in_words_and_in_a_line() {
        for (line, masked) in [
            ("app --hf-token abc --steps 3", "app --hf-token *** --steps 3"),
            ("app --api_key=abc -password abc", "app --api_key=*** -password ***"),
            ("env AWS_SECRET_ACCESS_KEY=a/b+c app", "env AWS_SECRET_ACCESS_KEY=*** app"),
            ("app +wandb.key=abc --clientSecret é", "app +wandb.key=*** --clientSecret ***"),
            ("app --db postgres://me:hun/t@r2@db:5432/x", "app --db postgres://me:***@db:5432/x"),
            ("app --cache=redis://:abc@host", "app --cache=redis://:***@host"),
            ("app https://host/file?a=1&sig=abc", "app https://host/file?a=1&sig=***"),
            ("app hf_aBcDeFgHiJkLmNoPqRsTuVwX", "app ***"),
            ("app https://ghp_aBcDeFgHiJkLmNoPqRsT@host/x", "app https://***@host/x"),
            (r#"app {"api_key":"abc","n":1}"#, r#"app {"api_key":"***","n":1}"#),
        ] {
            assert_eq!(masked_command(line.split(' ')), masked);
            assert_eq!(mask_secrets(line), masked);
            assert_eq!(mask_secrets(masked), masked);
        }
    }

    #[test]
    fn a_word_with_spaces_is_one_value_or_a_script() {
        let words =
            ["/my tools/sh", "-c", "app --token 'a b' -v", "--password", "a b", "--key=a b"];
        let masked = r#""/my tools/sh" -c app --token '***' -v --password *** --key=***"#;
        assert_eq!(masked_command(words), masked);
        let header = ["curl", "-H", "Authorization: Bearer abc", "-H", "X-Api-Key: abc"];
        assert_eq!(masked_command(header), "curl -H Authorization: Bearer *** -H X-Api-Key: ***");
    }

    #[test]
    fn ordinary_arguments_stay() {
        let line = "python hf_train_model.py --max-tokens 64 --tokenizer gpt2 --use-auth-token --fast \
                    --monkey 1 http://host:8000/a@b tcp://[::1]:29500 git@host:x token é=";
        assert_eq!([masked_command(line.split(' ')), mask_secrets(line)], [line; 2]);
    }
}
