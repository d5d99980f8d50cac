//! What the names of rocprofv3's raw files say (`tool.cpp` in rocprofiler-sdk).

/// `RUN_AGENT_shader_engine_ENGINE_DISPATCH.att`, where RUN is the pid unless it was chosen.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct StreamName {
    pub run: String,
    pub agent: Option<u32>,
    pub shader_engine: u32,
    pub dispatch: Option<u64>,
}

impl StreamName {
    /// Accepts any name that ends in `.att`.
    pub fn parse(name: &str) -> Option<Self> {
        let (stem, _) = name.rsplit_once('.').filter(|(_, end)| end.eq_ignore_ascii_case("att"))?;
        Some(Self::of_rocprofv3(stem).unwrap_or_else(|| {
            // rocprofv2 writes `KERNEL_v0_se3.att`.
            let numbered =
                stem.rsplit_once("_se").and_then(|(run, it)| Some((run, it.parse().ok()?)));
            let (run, shader_engine) = numbered.unwrap_or((stem, 0));
            Self { run: run.to_owned(), shader_engine, ..Self::default() }
        }))
    }

    fn of_rocprofv3(stem: &str) -> Option<Self> {
        let (prefix, numbers) = stem.rsplit_once("shader_engine_")?;
        let (engine, dispatch) = numbers.split_once('_')?;
        let (run, last) = split_prefix(prefix);
        let agent = last.parse().ok();
        let run = if agent.is_some() { run } else { prefix.trim_end_matches('_') };
        let (shader_engine, dispatch) = (engine.parse().ok()?, Some(dispatch.parse().ok()?));
        Some(Self { run: run.to_owned(), agent, shader_engine, dispatch })
    }
}

/// `RUN_TARGET_code_object_id_ID.out`.
#[derive(Debug, PartialEq, Eq)]
pub struct ObjectName<'a> {
    pub run: &'a str,
    pub id: u64,
}

impl<'a> ObjectName<'a> {
    pub fn parse(name: &'a str) -> Option<Self> {
        let (prefix, rest) = name.rsplit_once("code_object_id_")?;
        let (id, extension) = rest.split_once('.')?;
        // Not a disassembly that was saved beside it.
        let is_object =
            ["out", "hsaco", "co", "elf"].iter().any(|it| extension.eq_ignore_ascii_case(it));
        let (run, last) = split_prefix(prefix);
        let run = if last.starts_with("gfx") { run } else { prefix.trim_end_matches('_') };
        Some(Self { run, id: id.parse().ok().filter(|_| is_object)? })
    }
}

/// What comes before the last word of a prefix, and that word.
fn split_prefix(prefix: &str) -> (&str, &str) {
    let prefix = prefix.trim_end_matches('_');
    prefix.rsplit_once('_').unwrap_or(("", prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_with_and_without_their_prefix() {
        let stream = |name| {
            let found = StreamName::parse(name)?;
            Some((found.run, found.agent, found.shader_engine, found.dispatch))
        };
        assert_eq!(
            stream("382_26423_shader_engine_1_6.att"),
            Some(("382".into(), Some(26423), 1, Some(6)))
        );
        assert_eq!(
            stream("my_run_9_shader_engine_0_2.ATT"),
            Some(("my_run".into(), Some(9), 0, Some(2)))
        );
        assert_eq!(stream("shader_engine_31_1.att"), Some((String::new(), None, 31, Some(1))));
        assert_eq!(stream("copy_v0_se3.att"), Some(("copy_v0".into(), None, 3, None)));
        assert_eq!(stream("shader_engine_0_1.txt"), None);
        let object = |run, id| Some(ObjectName { run, id });
        assert_eq!(ObjectName::parse("my_run_gfx90a_code_object_id_12.out"), object("my_run", 12));
        assert_eq!(ObjectName::parse("code_object_id_1.out"), object("", 1));
        assert_eq!(ObjectName::parse("code_object_id_1.out.s"), None);
    }
}
