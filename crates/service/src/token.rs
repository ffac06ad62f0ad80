//! The server token: the owner's credential, kept in a file in the home.

use std::fs::{self, File};
use std::io;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use secrecy::{ExposeSecret, SecretString};

use crate::home::at;
use crate::{Home, write_atomically};

/// A new secret of 32 random bytes, safe in a URL and in a header.
pub fn generate() -> SecretString {
    URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>()).into()
}

/// The home's token. A missing file and a blank one both mean that there is none.
pub fn read(home: &Home) -> io::Result<Option<SecretString>> {
    let path = home.token_file();
    match fs::read_to_string(&path) {
        Ok(text) => {
            let token = text.trim_start_matches('\u{feff}').trim();
            Ok((!token.is_empty()).then(|| token.into()))
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(at(&path)(error)),
    }
}

/// The home's token, made first if there is none. Processes that race all get the same one.
///
/// None is made for `$MYELIN_TOKEN_FILE`, since it would differ from that of the other roles.
pub fn load_or_create(home: &Home) -> io::Result<SecretString> {
    if let Some(token) = read(home)? {
        return Ok(token);
    }
    if !home.has_own_token_file() {
        let problem = "MYELIN_TOKEN_FILE names this file, but it is missing or empty";
        return Err(at(&home.token_file())(io::Error::other(problem)));
    }
    let _writing = lock_for_writing(home)?;
    read(home)?.map_or_else(|| replace(home), Ok)
}

/// Replaces the home's token and returns the new one.
pub fn rotate(home: &Home) -> io::Result<SecretString> {
    let _writing = lock_for_writing(home)?;
    replace(home)
}

/// Locks the folder, since the file is replaced on every write and may not exist.
fn lock_for_writing(home: &Home) -> io::Result<File> {
    let file = home.token_file();
    let folder = File::open(file.parent().unwrap_or(home.path())).map_err(at(&file))?;
    folder.lock()?;
    Ok(folder)
}

fn replace(home: &Home) -> io::Result<SecretString> {
    let token = generate();
    write_atomically(&home.token_file(), token.expose_secret().as_bytes())?;
    Ok(token)
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    fn load(home: &Home) -> String {
        load_or_create(home).unwrap().expose_secret().to_owned()
    }

    #[test]
    fn racing_creators_agree_until_a_rotation() {
        let scratch = tempfile::tempdir().unwrap();
        let home = Home::open(scratch.path()).unwrap();
        let tokens = thread::scope(|scope| {
            [(); 8].map(|()| scope.spawn(|| load(&home))).map(|racer| racer.join().unwrap())
        });
        assert!(tokens.iter().all(|token| *token == load(&home)));

        let rotated = rotate(&home).unwrap();
        assert_ne!(rotated.expose_secret(), tokens[0]);
        assert_eq!(rotated.expose_secret(), load(&home));
    }

    #[test]
    fn what_an_editor_adds_is_not_part_of_the_token() {
        let scratch = tempfile::tempdir().unwrap();
        let home = Home::open(scratch.path()).unwrap();
        fs::write(home.token_file(), "\u{feff}\r\nchosen\r\n\r\n").unwrap();
        assert_eq!(load(&home), "chosen");

        fs::write(home.token_file(), "\u{feff}\r\n").unwrap();
        assert!(read(&home).unwrap().is_none());
        assert_eq!(load(&home).len(), 43);
    }
}
