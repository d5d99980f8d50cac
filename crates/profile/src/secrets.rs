//! The secrets in the command lines that other tools and earlier releases stored.

use wavetap_wire::secrets::mask_secrets;

use crate::Catalog;

impl Catalog {
    /// Masks secrets in the command line of every run and process.
    pub fn mask_secrets(&mut self) {
        let mask = |command: &mut Option<String>| *command = command.as_deref().map(mask_secrets);
        self.runs.iter_mut().for_each(|run| mask(&mut run.command));
        let processes: Vec<_> = self.processes().map(|(id, _)| id).collect();
        processes.into_iter().for_each(|id| mask(&mut self[id].command));
    }
}
