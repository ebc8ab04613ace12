//! A job's output read from a file as it grows, for a program that loses output on a full pipe.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::pin::Pin;
use std::sync::Weak;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, ReadBuf};
use tokio::time::{Instant, Sleep, sleep};

const POLL: Duration = Duration::from_millis(50);

pub(super) struct Spool {
    file: File,
    offset: u64,
    /// Gone once the job has exited. Until then, the end of the file is only a pause.
    writer: Weak<()>,
    pause: Pin<Box<Sleep>>,
}

impl Spool {
    pub fn new(file: File, writer: Weak<()>) -> Self {
        Self {
            file,
            offset: 0,
            writer,
            pause: Box::pin(sleep(POLL)),
        }
    }
}

impl AsyncRead for Spool {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        loop {
            let read = self
                .file
                .read_at(buffer.initialize_unfilled(), self.offset)?;
            if read > 0 || self.writer.strong_count() == 0 {
                buffer.advance(read);
                self.offset += read as u64;
                return Poll::Ready(Ok(()));
            }
            self.pause.as_mut().reset(Instant::now() + POLL);
            ready!(self.pause.as_mut().poll(context));
        }
    }
}
