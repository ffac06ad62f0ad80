//! Gives a program a pipe or a terminal as its input, which travels over the launcher's own: its lifeline.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags,
};
use tokio::net::unix::pipe;

/// What a program gets beyond the workspace's environment.
#[derive(Default)]
pub(crate) struct Extras {
    pub(super) variables: Vec<(String, String)>,
    pub(super) input: Option<OwnedFd>,
}

impl Extras {
    pub(crate) fn with_variables(variables: Vec<(String, String)>) -> Self {
        Self { variables, input: None }
    }

    /// The terminal takes the program's output too.
    pub(crate) fn on_terminal(variables: Vec<(String, String)>, terminal: OwnedFd) -> Self {
        Self { variables, input: Some(terminal) }
    }

    /// Also returns the end that writes to the program.
    pub(crate) fn with_input(variables: Vec<(String, String)>) -> Result<(Self, pipe::Sender), String> {
        let ends = pipe::pipe().and_then(|(writer, reader)| Ok((writer, reader.into_blocking_fd()?)));
        let (writer, reader) = ends.map_err(|error| format!("Cannot make a pipe: {error}."))?;
        Ok((Self { variables, input: Some(reader) }, writer))
    }
}

/// Call it before sending the request. A descriptor needs a byte to carry it, and JSON may open with a space.
pub(super) fn send(lifeline: impl AsFd, input: &OwnedFd) -> io::Result<()> {
    let descriptors = [input.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    rustix::net::sendmsg(lifeline, &[IoSlice::new(b" ")], &mut control, SendFlags::empty())?;
    Ok(())
}

/// The first byte of the request, and the program's input.
pub(super) fn receive(lifeline: impl AsFd) -> io::Result<(u8, Option<OwnedFd>)> {
    let mut byte = [b' '];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(lifeline, &mut [IoSliceMut::new(&mut byte)], &mut control, RecvFlags::empty())?;
    let pipe = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    // The copy closes on exec, which the original would not.
    let pipe = pipe.map(|pipe| pipe.try_clone()).transpose()?;
    Ok((byte[0], pipe))
}
