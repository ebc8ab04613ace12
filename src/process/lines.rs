//! Lines from a program that may print anything, in bounded memory.

use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};

/// Above any event that an agent prints. The rest of a longer line is dropped.
const LONGEST_LINE: usize = 4 << 20;

pub(super) struct Lines<R> {
    reader: Option<BufReader<R>>,
    line: Vec<u8>,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub fn new(reader: Option<R>) -> Self {
        Self {
            reader: reader.map(|reader| BufReader::with_capacity(1 << 16, reader)),
            line: Vec::new(),
        }
    }

    pub fn is_open(&self) -> bool {
        self.reader.is_some()
    }

    /// Reads once, and returns a line if that finished one. Safe to cancel.
    pub async fn read(&mut self) -> Option<String> {
        let reader = self.reader.as_mut()?;
        let bytes = reader.fill_buf().await.unwrap_or_default();
        if bytes.is_empty() {
            self.reader = None;
            return (!self.line.is_empty()).then(|| self.take_line());
        }
        let end = bytes.iter().position(|&byte| byte == b'\n');
        let part = end.unwrap_or(bytes.len());
        let room = LONGEST_LINE - self.line.len();
        self.line.extend_from_slice(&bytes[..part.min(room)]);
        reader.consume(part + usize::from(end.is_some()));
        end.map(|_| self.take_line())
    }

    fn take_line(&mut self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut self.line)).into_owned()
    }
}
