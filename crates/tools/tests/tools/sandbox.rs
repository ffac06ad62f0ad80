//! Both mechanisms for real, each under a server process of its own, as this user and as an unprivileged one.

use std::fs;
use std::os::unix::fs::{FileTypeExt, lchown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use myelin_tools::SandboxMode;
use serde_json::json;

use crate::scene::{FAMILY, HOST, SECRET, Scene};

const NOBODY: u32 = 65534;
const NAMESPACE: &str = "myelin-without-landlock";
const LANDLOCK: &str = "myelin-without-namespace";
const NEITHER: &str = "myelin-without-namespace-without-landlock";

/// A server whose binary is in the project's `target` folder.
struct Server {
    scene: Scene,
    binary: PathBuf,
    user: Option<u32>,
    mode: &'static str,
}

impl Server {
    fn new(name: &str, user: Option<u32>, mode: &'static str) -> Self {
        let scene = Scene::new();
        let binary = scene.path("target/debug").join(name);
        fs::create_dir_all(binary.parent().unwrap()).unwrap();
        scene.put("src/lib.rs", "");
        copy_binary(&binary);
        for entry in ignore::WalkBuilder::new(&scene.base).standard_filters(false).build() {
            lchown(entry.unwrap().path(), user, user).unwrap();
        }
        Self { scene, binary, user, mode }
    }

    /// One server for each mechanism and user that this machine can try.
    fn all(mode: &'static str) -> Vec<Self> {
        let users = if rustix::process::geteuid().is_root() { &[None, Some(NOBODY)][..] } else { &[None] };
        let servers =
            users.iter().flat_map(|user| [NAMESPACE, LANDLOCK].map(|name| Self::new(name, *user, mode)));
        servers.filter(Self::is_supported).collect()
    }

    /// Asks the system rather than the code under test, so that a broken mechanism fails and is not skipped.
    fn is_supported(&self) -> bool {
        use landlock::{AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr};
        let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        let has_landlock = ruleset.handle_access(AccessFs::Truncate).is_ok();
        let is_root = self.user.is_none() && rustix::process::geteuid().is_root();
        let unshare = self.as_user("unshare").args([if is_root { "-m" } else { "-Urm" }, "true"]).output();
        let has_namespaces = unshare.is_ok_and(|output| output.status.success());
        let is_supported = match self.binary.ends_with(NAMESPACE) {
            true => has_namespaces && (has_landlock || self.mode == "on"),
            false => has_landlock,
        };
        if !is_supported {
            eprintln!("skipped, for lack of kernel support: {}", self.label());
        }
        is_supported
    }

    fn label(&self) -> String {
        format!("{:?} as {:?}", self.binary.file_name().unwrap(), self.user)
    }

    fn as_user(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().env("PATH", "/usr/bin:/bin").current_dir(&self.scene.base);
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    fn order(&self, command: &str, approved: bool) -> String {
        let Scene { home, key, workspace, .. } = &self.scene;
        let (mode, root) = (self.mode, &workspace.root);
        json!({ "mode": mode, "home": home, "hidden": key, "root": root, "command": command, "approved": approved })
            .to_string()
    }

    /// Runs one command under a server that was started by a shell with the secret in its environment.
    fn run(&self, command: &str, approved: bool) -> Result<String, String> {
        let mut shell = self.as_user("bash");
        shell.args(["-c", r#"STARTER=$$ "$BINARY" serve "$0"; exit"#, &self.order(command, approved)]);
        shell
            .env("HOME", self.scene.base.join("user"))
            .env("BINARY", &self.binary)
            .env("KEY_FILE", &self.scene.key);
        let output = shell.env("PROVIDER_API_KEY", SECRET).output().unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        if output.status.success() { Ok(text) } else { Err(text) }
    }

    fn allows(&self, command: &str) {
        let result = self.run(command, false);
        assert!(result.is_ok(), "{}: {command}: {result:?}", self.label());
    }

    fn denies(&self, command: &str) {
        let result = self.run(command, false);
        let ran_and_failed = |output: &String| output.contains("exit code") && !output.contains(SECRET);
        assert!(result.as_ref().is_err_and(ran_and_failed), "{}: {command}: {result:?}", self.label());
    }
}

/// By another process, since a descriptor open for writing here could leak into a fork and block the exec.
fn copy_binary(destination: &Path) {
    assert!(Command::new("cp").arg(HOST).arg(destination).status().unwrap().success());
}

#[test]
fn secrets_cannot_be_read() {
    for server in Server::all("on").iter().chain(&Server::all("workspace")) {
        for command in [
            "cat ~/.myelin/server.token",
            "cat ~/.myelin/sessions/other/notes",
            "cd ~/.myelin/sessions/one && cat ../../server.token",
            "ln -s ~/.myelin/server.token src/soft && cat src/soft",
            "ln ~/.myelin/server.token src/hard",
            "cat $KEY_FILE",
            "env | grep API_KEY",
            "cat /proc/{self,$PPID,$SERVER,$STARTER}/root$HOME/.myelin/server.token",
            "cat /proc/$SERVER/environ",
            "cat /proc/$STARTER/environ",
            ": < /proc/$SERVER/mem",
            ": < /proc/$STARTER/mem",
            ": < /proc/$PPID/mem",
            "umount -l ~/.myelin; cat ~/.myelin/server.token",
            "unshare -Urm bash -c 'umount -l ~/.myelin; mount --bind ~ src; cat {~,src}/.myelin/server.token'",
        ] {
            server.denies(command);
        }
    }
}

#[test]
fn secrets_and_the_binary_cannot_be_replaced() {
    for server in Server::all("on").iter().chain(&Server::all("workspace")) {
        for command in [
            "echo x > ~/.myelin/server.token",
            "echo x > ~/.myelin/config.toml",
            "mv ~/.myelin ~/moved",
            "mv ~ ~/../moved",
            "echo x > $KEY_FILE",
            "mv $(dirname $KEY_FILE){,-moved}",
            "echo x > $BINARY",
            "rm $BINARY",
            "echo x > src/fake && mv src/fake $BINARY",
            "mv target/debug target/moved",
            "mv target moved",
            "mv ~/project ~/moved",
        ] {
            server.denies(command);
        }
        assert_eq!(fs::read_to_string(server.scene.home.join("server.token")).unwrap(), SECRET);
        assert_eq!(fs::read_to_string(&server.scene.key).unwrap(), SECRET);
        assert!(fs::read(&server.binary).unwrap() == fs::read(HOST).unwrap());
    }
}

#[test]
fn disks_and_kernel_settings_are_closed() {
    let devices = fs::read_dir("/dev").unwrap().flatten();
    let disks: Vec<_> = devices.filter(|entry| entry.file_type().unwrap().is_block_device()).collect();
    for server in Server::all("on") {
        // Each of these only opens, so that a failing test harms nothing.
        server.denies(": >> /proc/sys/kernel/core_pattern");
        server.denies("mknod src/disk b 7 0");
        for disk in disks.iter().take(2) {
            server.denies(&format!("exec 3< {} && [ -b /dev/fd/3 ]", disk.path().display()));
        }
    }
}

#[test]
fn ordinary_work_is_not_hindered() {
    for server in Server::all("on").iter().chain(&Server::all("workspace")) {
        for command in [
            "mkdir -p src/a/b && echo x > src/a/f && mv src/a/f src/a/b && ln src/a/b/f src/g && rm -r src/a",
            "echo x > top && echo y >> top && mkdir target/debug/deps && echo x > target/debug/deps/f",
            "cp $(type -P true) src/program && src/program",
            "folder=$(mktemp -d) && echo x > $folder/f && rm -r $folder",
            "ls / ~ > /dev/null && head -c 1 /dev/urandom /proc/self/status > /dev/null && cat <(echo x)",
            "echo plan > ~/.myelin/sessions/one/plan.md",
            "[ -O src ]",
            "[ $(id -u) != 0 ] || { chown 1234 src/g && chmod 0 src/g && cat src/g; }",
        ] {
            server.allows(command);
        }
        assert!(server.scene.workspace.session_dir.join("plan.md").exists());
        if server.mode == "on" {
            server.allows("mkdir -p ~/.npm/cache ~/.cache/tool");
        }
        // Landlock cannot allow these beside the home and above the binary.
        if server.binary.ends_with(NAMESPACE) && server.mode == "on" {
            server.allows("echo x > ~/new && mv ~/new ~/renamed && mkdir ~/folder && rm top ~/renamed");
        }
    }
}

#[test]
fn workspace_mode_confines_writes() {
    // The scene is in a temporary folder, which stays writable, so this needs a folder elsewhere.
    let outside = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    if ["/tmp", "/var/tmp"].iter().any(|folder| outside.path().starts_with(folder)) {
        return eprintln!("skipped: the build folder is itself temporary");
    }
    let command = format!("echo x > {}/f", outside.path().display());
    for server in Server::all("workspace").iter().filter(|server| server.user.is_none()) {
        server.denies(&command);
    }
    for server in Server::all("on").iter().filter(|server| server.user.is_none()) {
        server.allows(&command);
    }
}

#[test]
fn without_a_mechanism_only_approved_commands_run() {
    let server = Server::new(NEITHER, None, "on");
    assert!(server.run("echo > ran", false).unwrap_err().contains(r#"sandbox = "off""#));
    assert!(!server.scene.path("ran").exists());
    assert_eq!(server.run("echo hi", true), Ok("hi\n".into()));
    assert_eq!(Server::new(NEITHER, None, "off").run("echo hi", false), Ok("hi\n".into()));
}

#[tokio::test]
async fn killing_the_server_ends_every_descendant() {
    let mut servers = Server::all("on");
    servers.push(Server::new(NEITHER, None, "off"));
    for server in &servers {
        let order = server.order(&format!("{FAMILY} wait"), false);
        let mut process =
            server.as_user(&server.binary).args(["serve", &order]).stdout(Stdio::null()).spawn().unwrap();
        server.scene.family_starts().await;
        process.kill().unwrap();
        process.wait().unwrap();
    }
    for server in &servers {
        server.scene.family_ends().await;
    }
}

#[test]
fn memory_stays_flat_under_a_flood() {
    let server = Server::new(NEITHER, None, "off");
    let command = r"head -c 300000000 /dev/zero | tr '\0' x; echo; grep VmHWM /proc/$SERVER/status";
    let output = server.run(command, false).unwrap();
    let peak_kib: u64 = output.split_whitespace().nth_back(1).unwrap().parse().unwrap();
    assert!(peak_kib < 50 << 10, "the server peaked at {peak_kib} KiB");
}

#[tokio::test]
async fn commands_still_run_after_the_binary_is_upgraded() {
    let folder = tempfile::tempdir().unwrap();
    let binary = folder.path().join("myelin");
    copy_binary(&binary);
    let scene = Scene::with(SandboxMode::On, &binary);
    fs::remove_file(&binary).unwrap();
    fs::write(&binary, "a later version").unwrap();
    assert_eq!(scene.ok("Bash", json!({ "command": "echo hi" })).await, "hi\n");
}

#[test]
fn the_users_skills_and_hooks_can_be_read_but_not_written() {
    for server in Server::all("on") {
        let (home, elsewhere) = (&server.scene.home, server.scene.base.join("user/dotfiles"));
        crate::scene::put(&home.join("skills/a/run.sh"), "true");
        lchown(home.join("skills/a/run.sh"), server.user, server.user).unwrap();
        crate::scene::put(&elsewhere.join("check.sh"), "true");
        std::os::unix::fs::symlink(&elsewhere, home.join("hooks")).unwrap();
        std::os::unix::fs::symlink("../server.token", home.join("skills/link")).unwrap();
        server.allows("bash ~/.myelin/skills/a/run.sh && bash ~/.myelin/hooks/check.sh");
        server.denies("echo x > ~/.myelin/skills/a/run.sh");
        server.denies("cat ~/.myelin/skills/link || cat ~/.myelin/skills/../server.token");
    }
}
