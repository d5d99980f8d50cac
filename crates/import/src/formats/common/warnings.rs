//! The warnings and errors that another profiler has left in its own file.

use wavetap_profile::units::counted;
use wavetap_profile::{Finding, Severity};

use crate::frame::{Import, Input};

/// How many different messages of one file become findings.
const MOST_QUOTED: usize = 8;
const LONGEST_QUOTE: usize = 400;

#[derive(Default)]
pub struct ToolWarnings {
    /// The most severe first, each with its severity and the code of its finding.
    quoted: Vec<(Severity, &'static str, String)>,
    unquoted: u64,
}

impl ToolWarnings {
    /// Adds a warning. It is downgraded to information if it concerns only data that wavetap does
    /// not read, such as CPU samples.
    pub fn add_warning(&mut self, text: &str) {
        let unread = [
            "os runtime",
            "cpu ",
            "ip sampl",
            "backtrace",
            "scheduling",
            "opengl",
            "vulkan",
            "unified memory",
            "does the process use",
        ];
        let is_beside_the_point = mentions(text, &unread) && !is_loss(text);
        self.add(if is_beside_the_point { Severity::Info } else { Severity::Warning }, text);
    }

    pub fn add_error(&mut self, text: &str) {
        self.add(Severity::Warning, text);
    }

    fn add(&mut self, severity: Severity, text: &str) {
        let code = if is_loss(text) { "records_dropped" } else { "tool_warning" };
        let quote: String = text.trim().chars().take(LONGEST_QUOTE).collect();
        if quote.is_empty() || self.quoted.iter().any(|(.., known)| *known == quote) {
            return;
        }
        self.quoted.push((severity, code, quote));
        self.quoted.sort_by_key(|(severity, code, _)| (std::cmp::Reverse(*severity), *code));
        if self.quoted.len() > MOST_QUOTED {
            self.quoted.pop();
            self.unquoted += 1;
        }
    }

    pub fn report(self, tool: &str, input: &Input, import: &mut Import<'_, '_>) {
        let path = input.path().display();
        for (severity, code, quote) in &self.quoted {
            import.report(Finding::new(
                *severity,
                code,
                format!("In {path}, {tool} warns: {quote}"),
            ));
        }
        if let Some((severity, ..)) = self.quoted.last().filter(|_| self.unquoted > 0) {
            let more = counted(self.unquoted, "more warning", "more warnings");
            import.report(Finding::new(
                *severity,
                "tool_warning",
                format!("{path} holds {more} of {tool}."),
            ));
        }
    }
}

/// Whether the message says that records of GPU work were lost.
fn is_loss(text: &str) -> bool {
    mentions(text, &["cuda", "cupti", "gpu", "roctracer", "rocprof"])
        && mentions(text, &["not all", "dropp", "lost", "exceeded max", "stopped early"])
}

fn mentions(text: &str, words: &[&str]) -> bool {
    let text = text.to_lowercase();
    words.iter().any(|word| text.contains(word))
}
