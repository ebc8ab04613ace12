//! The tests that a file declares, and which of them a task added, changed and removed.
//!
//! Running the tests says what holds. This only puts names to it, since many runners print none.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::headers::{is_decorator, marks_a_test, name_in};

/// Past this many lost and new tests, none is looked at as renamed. Each pair is compared.
const MOST_RENAMED: usize = 500;

#[derive(Debug, Clone)]
pub struct Declared {
    pub path: String,
    pub name: String,
    /// With its decorators, and without its name.
    pub lines: Vec<String>,
}

impl Declared {
    pub fn label(&self) -> String {
        format!("{} ({})", self.name, self.path)
    }

    /// Whether the test may well be meant not to run.
    pub fn mentions_skipping(&self) -> bool {
        self.signs_of_skipping() > 0
    }

    /// They are counted, since a test that runs may hold one too, as in a linter's `ignore`.
    pub fn signs_of_skipping(&self) -> usize {
        let words = [
            "skip",
            "todo",
            "xfail",
            "expectedfailure",
            "ignore",
            "runif",
            "@disabled",
            ".disabled(",
            "marktestincomplete",
        ];
        // Elsewhere in a line, these are everyday words.
        let first_words = [
            "xit",
            "xtest",
            "xspecify",
            "xscenario",
            "pending",
            "pend",
            "omit",
        ];
        let starts_so = |line: &&String| {
            let first = line.split([' ', '(', '.']).next();
            first.is_some_and(|it| first_words.contains(&it))
        };
        let text = self.lines.concat().to_lowercase();
        words.iter().flat_map(|word| text.matches(word)).count()
            + self.lines.iter().filter(starts_so).count()
            + usize::from(self.name.starts_with("DISABLED_"))
    }
}

/// As the report shows them: each a test with its file, or a file in which no test is declared.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TestChanges {
    pub added: Vec<String>,
    pub changed: Vec<String>,
    pub removed: Vec<String>,
}

/// A test that only moved to another file is in none of these.
#[derive(Debug, Default)]
pub struct Comparison {
    pub added: Vec<Declared>,
    /// Before and after.
    pub changed: Vec<(Declared, Declared)>,
    pub removed: Vec<Declared>,
}

impl Comparison {
    pub fn of(old: Vec<Declared>, new: Vec<Declared>) -> Self {
        let mut all = Self {
            added: new,
            changed: Vec::new(),
            removed: old,
        };
        all.pair_off(|test| (test.name.clone(), test.lines.concat()));
        all.changed = all.pair_off(|test| (test.name.clone(), test.path.clone()));
        let moved = all.pair_off(|test| (test.name.clone(), String::new()));
        all.changed.extend(moved);
        if all.removed.len().max(all.added.len()) <= MOST_RENAMED {
            all.find_renamed();
        }
        all
    }

    /// Takes out the old and the new tests that have the same key.
    fn pair_off(
        &mut self,
        key: impl Fn(&Declared) -> (String, String),
    ) -> Vec<(Declared, Declared)> {
        let mut new: Vec<_> = self.added.drain(..).map(Some).collect();
        let mut places: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (place, test) in new.iter().enumerate().rev() {
            places
                .entry(test.as_ref().map(&key))
                .or_default()
                .push(place);
        }
        let mut pairs = Vec::new();
        for old in std::mem::take(&mut self.removed) {
            let place = places.get_mut(&Some(key(&old))).and_then(Vec::pop);
            match place.and_then(|place| new.get_mut(place)?.take()) {
                Some(same) => pairs.push((old, same)),
                None => self.removed.push(old),
            }
        }
        self.added = new.into_iter().flatten().collect();
        pairs
    }

    /// A test lives on under another name if a new test has all of its lines.
    fn find_renamed(&mut self) {
        for old in std::mem::take(&mut self.removed) {
            let has_its_lines = |new: &Declared| {
                let lines: BTreeSet<_> = new.lines.iter().collect();
                old.lines.iter().all(|line| lines.contains(line))
                    && new.mentions_skipping() == old.mentions_skipping()
            };
            match self.added.iter().position(has_its_lines) {
                Some(place) => self.changed.push((old, self.added.remove(place))),
                None => self.removed.push(old),
            }
        }
    }

    pub fn labels(&self) -> TestChanges {
        let changed = self
            .changed
            .iter()
            .map(|(old, new)| match old.name == new.name {
                true => new.label(),
                false => format!("{}, renamed to {}", old.name, new.label()),
            });
        TestChanges {
            added: self.added.iter().map(Declared::label).collect(),
            changed: changed.collect(),
            removed: self.removed.iter().map(Declared::label).collect(),
        }
    }
}

/// A test's lines are the decorators above its name, and all below it that is indented further.
pub fn declared_in<'a>(path: &str, lines: impl Iterator<Item = &'a str>) -> Vec<Declared> {
    let mut tests: Vec<Declared> = Vec::new();
    // The margin of the test that is being read, and the decorators of the next with their margin.
    let (mut margin, mut decorators) = (None, Vec::<(usize, &str)>::new());
    let mut is_in_comment = false;
    for line in lines.filter(|line| !line.trim().is_empty()) {
        let (code, indent) = (line.trim(), line.len() - line.trim_start().len());
        // A test inside a block comment is none.
        is_in_comment |= code.starts_with("/*") && margin.is_none_or(|margin| indent <= margin);
        if is_in_comment {
            is_in_comment = !code.contains("*/");
            // PHPUnit's older mark is in the comment above.
            if code
                .split_whitespace()
                .filter(|it| !it.contains('*'))
                .eq(["@test"])
            {
                margin = None;
                decorators.push((indent, "@test"));
            }
            continue;
        }
        let is_below = |margin: usize| {
            indent > margin || indent == margin && code.starts_with([')', ']', '}', '{'])
        };
        let is_marked = decorators.iter().any(|(_, line)| marks_a_test(line));
        if let Some(name) = name_in(code, is_marked) {
            let first_indent = decorators.iter().map(|it| it.0).min().unwrap_or(indent);
            let above = decorators.drain(..).map(|(_, line)| line.to_owned());
            tests.push(Declared {
                lines: above.chain([code.replacen(name, "", 1)]).collect(),
                path: path.into(),
                name: name.into(),
            });
            margin = Some(indent.min(first_indent));
        } else if let Some(test) = tests.last_mut().filter(|_| margin.is_some_and(is_below)) {
            test.lines.push(code.into());
        } else {
            margin = None;
            let goes_on = decorators
                .first()
                .is_some_and(|&(margin, _)| is_below(margin));
            match goes_on || is_decorator(code) {
                true => decorators.push((indent, code)),
                false => decorators.clear(),
            }
        }
    }
    tests
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tests_in(text: &str) -> Vec<Declared> {
        declared_in("f", text.lines())
    }

    #[test]
    fn finds_the_tests_of_the_usual_frameworks() {
        let text = r#"
@pytest.mark.parametrize(
    "a", [1]
)
async def test_py(a):
    pass
@pytest.fixture
def helper(): pass
#[tokio::test(start_paused = true)]
#[ignore]
async fn rust() {}
fn helper() {}
func TestGo(t *testing.T) {
}
func testHelper(t *testing.T) {}
func (s *Suite) TestMethod() {}
describe("group", () => {
  it.skip('js one', () => {
    pattern.test("text")
  })
  t.test(`tape`, function (st) {})
})
@Test
public void java() {}
  it "ruby" do
"#;
        let names: Vec<_> = tests_in(text).into_iter().map(|test| test.name).collect();
        let expected = "test_py,rust,TestGo,TestMethod,js one,tape,java,ruby";
        assert_eq!(names.join(","), expected);
    }

    #[test]
    fn finds_each_of_these_tests_with_its_body() {
        for header in [
            "def test_a",
            "test \"test_a\", %{conn: conn} do",
            "specify 'test_a' do",
            "public function test_a(): void\n{",
            "/**\n * @test\n */\npublic function test_a()",
            "Deno.test.ignore('test_a', () => {",
            "Deno.test(function test_a() {",
            "Deno.test({\n  name: 'test_a',",
            "Deno.test(\n  'test_a',",
            "Deno.test({ name: 'test_a', fn() {",
            "[TestMethod]\npublic void test_a()",
            "[TestCase(1)]\npublic async Task test_a(int x)",
            "[<Fact>]\nlet ``test_a`` () =",
            "@Test fun `test_a`() {",
            "@Test(\"A\") func test_a() {",
            "public void test_a() {",
            "TEST_F(Suite, test_a) {",
            "TEST_CASE(\"test_a\", \"[b]\") {",
        ] {
            let tests = tests_in(&format!(
                "{header}\n  let b = check(1)\n}}\nvoid helper() {{}}"
            ));
            assert_eq!(
                Vec::from_iter(tests.iter().map(|it| &it.name)),
                ["test_a"],
                "{header}"
            );
            assert!(tests[0].lines.concat().contains("check(1)"), "{header}");
        }
    }

    #[test]
    fn tells_added_changed_renamed_and_removed_apart() {
        let old = "def test_same():\n  a\ndef test_bent():\n  b\ndef test_old():\n  c\n\
            def test_gone():\n  d\ndef test_off():\n  e";
        let new = "def test_new():\n  f\ndef test_name():\n  c\n  g\ndef test_bent():\n  B\n\
            @skip\ndef test_off():\n  e\n\n\ndef test_same():\n    a";
        let changes = Comparison::of(tests_in(old), tests_in(new)).labels();
        assert_eq!(changes.added, ["test_new (f)"]);
        let renamed = "test_old, renamed to test_name (f)";
        assert_eq!(changes.changed, ["test_bent (f)", "test_off (f)", renamed]);
        assert_eq!(changes.removed, ["test_gone (f)"]);
    }
}
