#include "base/file.h"

#ifndef _WIN32
#include <sys/stat.h>
#include <unistd.h>
#endif

#include <array>
#include <fstream>
#include <iterator>

#include "support/expect_error.h"
#include "support/files.h"

namespace weft::test {
namespace {

namespace fs = std::filesystem;

std::ptrdiff_t entries_in(const TempFolder& folder) {
  return std::distance(fs::directory_iterator(folder.path()), fs::directory_iterator());
}

TEST(File, ReadsAndMapsExactBytes) {
  const TempFolder folder;
  for (const std::string& contents :
       {std::string(), std::string("a\0\r\n\xFF", 5), std::string(70000, 'x')}) {
    const Path path = folder.write("file", contents);
    EXPECT_EQ(read_file(path), contents);
    EXPECT_EQ(text_of(MappedFile(path).bytes()), contents);
  }
}

#ifndef _WIN32
TEST(File, ReadsAPipeButDoesNotMapOrReplaceOne) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const std::string sent(10000, 'p');
  ASSERT_EQ(write(ends[1], sent.data(), sent.size()), 10000);
  close(ends[1]);
  EXPECT_EQ(read_file("/dev/fd/" + std::to_string(ends[0])), sent);
  close(ends[0]);

  const TempFolder folder;
  const Path named = folder / "pipe";
  ASSERT_EQ(mkfifo(named.c_str(), 0600), 0);
  EXPECT_TRUE(fails([&] { (void)MappedFile(named); }, ErrorKind::Io, {"pipe or a device"}));
  EXPECT_TRUE(fails([&] { write_file(named, "x"); }, ErrorKind::Io, {"pipe or a device"}));
}
#endif

TEST(File, ErrorsNameThePathAndTheCause) {
  const TempFolder folder;
  const Path file = folder.write("file", "");
  EXPECT_TRUE(fails([&] { (void)read_file(folder / "gone"); }, ErrorKind::Io, {"gone", "no such"}));
  EXPECT_TRUE(fails([&] { (void)read_file(folder.path()); }, ErrorKind::Io, {"is a folder"}));
  EXPECT_TRUE(fails([&] { (void)MappedFile(folder.path()); }, ErrorKind::Io, {"is a folder"}));
  EXPECT_TRUE(fails([&] { write_file(folder.path(), ""); }, ErrorKind::Io, {"is a folder"}));
  EXPECT_TRUE(fails([&] { write_file(folder / "no/file", ""); }, ErrorKind::Io, {"no/file"}));
  EXPECT_TRUE(fails([&] { create_folder(file); }, ErrorKind::Io, {"a file stands"}));
}

TEST(File, ReadsTextWithoutItsByteOrderMark) {
  const TempFolder folder;
  EXPECT_EQ(read_text(folder.write("notepad.txt", "\xEF\xBB\xBFHi\r\n")), "Hi\r\n");
}

TEST(File, AMappingOutlivesTheReplacementOfItsFile) {
  const TempFolder folder;
  const MappedFile mapped(folder.write("file", "old"));
  write_file(folder / "file", "newer");
  EXPECT_EQ(text_of(mapped.bytes()), "old");
}

TEST(File, AMappingOutlivesTheRemovalOfItsFileWhoseNameIsFreeAtOnce) {
  const TempFolder folder;
  {
    const MappedFile mapped(folder.write("file", "old"));
    try_to_remove_file(folder / "file");
    EXPECT_FALSE(is_file(folder / "file"));
    write_file(folder / "file", "newer");
    EXPECT_EQ(text_of(mapped.bytes()), "old");
  }
  EXPECT_EQ(read_file(folder / "file"), "newer");
  EXPECT_EQ(entries_in(folder), 1);
}

TEST(File, NamesAreUtf8OnEverySystem) {
  const TempFolder folder;
  write_file(folder / "ткань 織 🧵.txt", "cloth");
  const Path found = fs::directory_iterator(folder.path())->path();
  EXPECT_TRUE(found.filename().u16string() == u"ткань 織 🧵.txt");
  EXPECT_EQ(read_file(found.string()), "cloth");
}

TEST(File, KnowsTheAbsolutePathsOfEverySystem) {
  for (const char* path : {"/home/a", "C:/Users/a", "//server/share/a"}) {
    EXPECT_TRUE(is_absolute_anywhere(path)) << path;
  }
  for (const char* path : {"", "a", "a/b", "a:b", "owner/name:Q4_0"}) {
    EXPECT_FALSE(is_absolute_anywhere(path)) << path;
  }
}

#ifdef _WIN32
TEST(AtomicWriter, SaysThatAnotherProgramForbidsReplacingAFile) {
  const TempFolder folder;
  const Path path = folder.write("file", "old");
  const std::ifstream reader(path);  // C's library does not share the right to rename.
  EXPECT_TRUE(fails([&] { write_file(path, "new"); }, ErrorKind::Io, {"another program"}));
  EXPECT_EQ(read_file(path), "old");
  EXPECT_EQ(entries_in(folder), 1);
}
#endif

TEST(AtomicWriter, ReplacesOnlyAtTheCommitAndKeepsPermissions) {
  const TempFolder folder;
  const Path path = folder.write("file", "old");
  fs::permissions(path, fs::perms::owner_read | fs::perms::owner_write);
  const fs::perms permissions = fs::status(path).permissions();
  AtomicWriter writer(path);
  writer.write("ne");
  writer.write("w");
  EXPECT_EQ(read_file(path), "old");
  writer.commit();
  EXPECT_EQ(read_file(path), "new");
  EXPECT_EQ(fs::status(path).permissions(), permissions);
  EXPECT_EQ(entries_in(folder), 1);
}

TEST(AtomicWriter, AFullDiskLeavesTheOldFileAndNothingElse) {
  WEFT_NEEDS_POSIX("limit on a file's size");
  const TempFolder folder;
  const Path path = folder.write("file", "old");
  const auto write_too_much = [&](AtomicWriter& writer) {
    const FullDisk disk(100);
    writer.write(std::string(1000, 'x'));
  };
  {
    AtomicWriter writer(path);
    EXPECT_TRUE(fails([&] { write_too_much(writer); }, ErrorKind::Io, {"no room"}));
    EXPECT_TRUE(fails([&] { writer.commit(); }, ErrorKind::Io, {"failed write"}));
  }
  EXPECT_EQ(read_file(path), "old");
  EXPECT_EQ(entries_in(folder), 1);
}

TEST(AtomicWriter, TakesOverTheDraftOfAKilledWriter) {
  const TempFolder folder;
  folder.write(".file.0.tmp", "half of a checkpoint");
  write_file(folder / "file", "new");
  EXPECT_EQ(read_file(folder / "file"), "new");
  EXPECT_EQ(entries_in(folder), 1);
}

TEST(AtomicWriter, TwoWritersDoNotMix) {
  const TempFolder folder;
  AtomicWriter first(folder / "file");
  first.write("first");
  write_file(folder / "file", "the second");
  first.commit();
  EXPECT_EQ(read_file(folder / "file"), "first");
}

TEST(AtomicWriter, ReplacesALinkAndNotWhatItPointsTo) {
  WEFT_NEEDS_POSIX("symbolic links for every user");
  const TempFolder folder;
  fs::create_symlink(folder.write("blob", "shared"), folder / "link");
  write_file(folder / "link", "mine");
  EXPECT_EQ(read_file(folder / "link"), "mine");
  EXPECT_EQ(read_file(folder / "blob"), "shared");
}

TEST(Appender, ContinuesAndTruncates) {
  const TempFolder folder;
  Appender file(folder.write("log", "one,"));
  file.write("two,");
  EXPECT_EQ(file.size(), 8U);
  file.truncate(4);
  file.write("three");
  EXPECT_EQ(read_file(folder / "log"), "one,three");
}

TEST(FileLock, HasOneHolderAtATime) {
  const TempFolder folder;
  auto lock = FileLock::try_acquire(folder / "lock");
  EXPECT_TRUE(lock);
  EXPECT_FALSE(FileLock::try_acquire(folder / "lock"));
  lock.reset();
  EXPECT_TRUE(FileLock::try_acquire(folder / "lock"));
}

}  // namespace
}  // namespace weft::test
