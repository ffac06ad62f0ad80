//! Hides the server's files under mounts in a namespace of the launcher's own.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::StatVfsMountFlags;
use rustix::mount::{self, MountFlags, MountPropagationFlags};
use rustix::thread::UnshareFlags;

use super::{descriptor_path, is_root, open_path};
use crate::sandbox::SHARED_FOLDERS;
use crate::sandbox::request::Policy;

/// ssh refuses an included file that is neither root's nor the user's, and in a user namespace root's files
/// appear to be nobody's.
const SSH_INCLUDE_FOLDERS: [&str; 2] = ["/etc/ssh/ssh_config.d", "/etc/crypto-policies/back-ends"];

pub(super) fn hide(policy: &Policy, disks: &[PathBuf]) -> io::Result<()> {
    enter_namespace()
        .map_err(|error| io::Error::other(format!("cannot create a mount namespace: {error}")))?;
    let hidden: Vec<_> = policy.hidden.iter().filter(|path| path.exists()).collect();
    let launcher = Some(&policy.launcher).filter(|path| path.exists());

    // A mount point cannot be renamed, so this keeps a protected path from being swapped with its folder.
    let protected = hidden.iter().copied().chain(launcher).chain([&policy.home]);
    let folders: BTreeSet<_> = protected.flat_map(|path| path.ancestors().skip(1)).collect();
    for folder in folders.into_iter().filter(|folder| folder.parent().is_some()) {
        at(folder, |folder| Ok(mount::mount_bind_recursive(folder, folder)?))?;
    }
    if let Some(launcher) = launcher {
        at(launcher, bind_read_only)?;
    }
    for path in hidden {
        at(path, |path| if path.is_dir() { cover_folder(path, None, &[]) } else { cover_file(path) })?;
    }
    for disk in disks {
        at(disk, |disk| Ok(mount::mount_bind("/dev/null", disk)?))?;
    }
    if is_root() {
        freeze_kernel_settings()?;
    } else {
        for folder in SSH_INCLUDE_FOLDERS {
            at(Path::new(folder), replace_with_own_copy)?;
        }
    }
    at(&policy.home, |home| cover_folder(home, policy.session_dir.as_deref(), &SHARED_FOLDERS))
}

fn at(path: &Path, step: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    step(path).map_err(|error| io::Error::other(format!("cannot mount over {}: {error}", path.display())))
}

fn enter_namespace() -> io::Result<()> {
    let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    // Root stays out of a user namespace, where it would lose its hold on other users' files.
    let needs_user_namespace = !is_root();
    let mut flags = UnshareFlags::NEWNS;
    flags.set(UnshareFlags::NEWUSER, needs_user_namespace);
    // SAFETY: only unsharing the descriptor table can break Rust's assumptions, and these flags do not.
    #[allow(unsafe_code)]
    unsafe { rustix::thread::unshare_unsafe(flags) }?;
    if needs_user_namespace {
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    Ok(mount::mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?)
}

/// Shows `folder` as read-only and empty but for `kept`, and for its `shared` folders, which are read-only too.
fn cover_folder(folder: &Path, kept: Option<&Path>, shared: &[&str]) -> io::Result<()> {
    let kept = kept.filter(|path| path.starts_with(folder));
    let original = kept.map(open_path).transpose()?;
    let shared = shared.iter().map(|name| folder.join(name));
    let shared: Vec<_> = shared.filter_map(|path| Some((open_path(&path).ok()?, path))).collect();
    mount_empty(folder)?;
    if let Some((path, original)) = kept.zip(original) {
        fs::create_dir_all(path)?;
        mount::mount_bind_recursive(descriptor_path(&original), path)?;
    }
    for (original, path) in shared {
        if let Ok(target) = rustix::fs::readlinkat(&original, "", Vec::new()) {
            rustix::fs::symlink(target, &path)?;
        } else if descriptor_path(&original).is_dir() {
            fs::create_dir(&path)?;
            mount::mount_bind_recursive(descriptor_path(&original), &path)?;
            make_read_only(&path)?;
        }
    }
    make_read_only(folder)
}

/// Covers `folder` with read-only copies of its files that belong to this user.
fn replace_with_own_copy(folder: &Path) -> io::Result<()> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let files: Vec<_> = paths.filter_map(|path| Some((fs::read(&path).ok()?, path))).collect();
    if files.is_empty() {
        return Ok(());
    }
    mount_empty(folder)?;
    for (content, path) in files {
        fs::File::options().write(true).create_new(true).mode(0o444).open(path)?.write_all(&content)?;
    }
    make_read_only(folder)
}

fn mount_empty(folder: &Path) -> io::Result<()> {
    Ok(mount::mount("myelin", folder, "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, c"mode=755")?)
}

/// A device on a mount that forbids devices cannot be opened at all.
fn cover_file(file: &Path) -> io::Result<()> {
    mount::mount_bind("/dev/null", file)?;
    make_read_only(file)
}

fn bind_read_only(path: &Path) -> io::Result<()> {
    mount::mount_bind_recursive(path, path)?;
    make_read_only(path)
}

fn make_read_only(mount_point: &Path) -> io::Result<()> {
    let mut flags = MountFlags::BIND | MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV;
    // Inside a user namespace the kernel refuses a remount that would lift a restriction.
    flags.set(
        MountFlags::NOEXEC,
        rustix::fs::statvfs(mount_point)?.f_flag.contains(StatVfsMountFlags::NOEXEC),
    );
    Ok(mount::mount_remount(mount_point, flags, "")?)
}

/// Root needs no capability to write settings, such as `core_pattern`, that make the kernel run a program.
fn freeze_kernel_settings() -> io::Result<()> {
    for path in ["/proc/sys", "/proc/sysrq-trigger"].map(Path::new).into_iter().filter(|path| path.exists()) {
        at(path, bind_read_only)?;
    }
    let table = fs::read("/proc/self/mounts")?;
    let table = String::from_utf8_lossy(&table);
    let mount_points = table.lines().filter_map(|line| line.split(' ').nth(1)).map(Path::new);
    for path in mount_points.filter(|path| path.starts_with("/sys") || path.starts_with("/proc/sys/fs")) {
        at(path, |path| match make_read_only(path) {
            // The table also lists mounts that later ones have buried.
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidInput) => Ok(()),
            result => result,
        })?;
    }
    Ok(())
}
