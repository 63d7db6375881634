#include "check/check.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/elements.h"
#include "base/text.h"
#include "check/made_up_rows.h"
#include "check/match.h"
#include "data/row_writer.h"
#include "probes/coverage.h"
#include "probes/plausible_rows.h"
#include "probes/split_rows.h"
#include "probes/widening.h"

namespace kilter {
namespace {

using Rows = Feed;

// Some rows from one origin, and the matches to run on them.
struct Pass {
  RowOrigin origin = RowOrigin::kUser;
  std::vector<Match*> matches;
  std::function<std::optional<Rows>()> next;
  std::function<double()> progress;
  const Widening* widening = nullptr;
};

bool is_table(const Rows& rows) {
  return rows.size() == 1 && rows[0].tensor.rank() == 2 && rows[0].tensor.dtype() != DType::kString;
}

const Forest* forest_of(const Match& match) {
  return (match.reference().forest ? match.reference() : match.candidate()).forest.get();
}

// A row of an image or a sequence costs far more than one of a table.
std::vector<Shape> shapes_of_random_rows(const InputShapes& inputs) {
  if (inputs.given()) return inputs.shapes();
  const bool is_tabular = std::ranges::all_of(inputs.ports(), [](const Port& port) {
    return port.dims && (port.dims->size() == 1 || (port.dims->size() == 2 && port.dims->back().known()));
  });
  return inputs.shapes_for(std::min<int64_t>(chunk_rows(inputs.shapes()), is_tabular ? 128 : 2));
}

class Checker {
 public:
  Checker(std::vector<Subject>& subjects, const CheckSettings& settings, const CheckRun& run, Result& result)
      : subjects_(subjects), settings_(settings), run_(run), result_(result), saved_(subjects.size()) {
    for (size_t first = 0; first < (settings.all_pairs ? subjects.size() : 1); ++first) {
      for (size_t second = first + 1; second < subjects.size(); ++second) {
        matches_.emplace_back(subjects[first], subjects[second], settings);
      }
    }
  }

  void check() {
    if (run_.data != nullptr) check_user_rows();
    check_built_rows(DType::kFloat64);
    check_built_rows(DType::kFloat32);
    if (run_.data == nullptr) check_random_rows();
    for (const Match& match : matches_) {
      const Comparison& comparison = result_.comparisons.emplace_back(match.conclude(run_.features.names));
      const auto flipped = [](const Evidence& evidence) { return evidence.label_flips > 0; };
      if (comparison.verdict == Verdict::kPass && std::ranges::any_of(comparison.evidence, flipped)) {
        result_.note("Some labels flip although their scores agree; that does not fail the check.");
      }
    }
  }

 private:
  template <class Wanted>
  std::vector<Match*> open_matches(const Wanted& wanted) {
    std::vector<Match*> open;
    for (Match& match : matches_) {
      if (match.is_open() && wanted(match)) open.push_back(&match);
    }
    return open;
  }

  void check_user_rows() {
    const bool has_trees =
        std::ranges::any_of(subjects_, [](const Subject& one) { return one.forest != nullptr; });
    const auto next = [&] {
      auto rows = run_.data->next(run_.rows_per_call);
      if (rows && has_trees && real_rows_.size() == 0 && is_table(*rows))
        real_rows_ = cast_to((*rows)[0].tensor, DType::kFloat64).clone();
      return rows;
    };
    run_pass({RowOrigin::kUser, open_matches([](const Match&) { return true; }), next,
              [&] { return run_.data->progress(); }});
  }

  // Float32 rows would hide faults between two float64 models, so each kind of pair gets its own.
  void check_built_rows(DType precision) {
    const auto matches = open_matches([&](const Match& match) {
      const bool narrow = match.reference().takes_float32() || match.candidate().takes_float32();
      return forest_of(match) != nullptr && narrow == (precision == DType::kFloat32);
    });
    if (matches.empty()) return;
    std::vector<const Forest*> forests;
    for (const Subject* subject : subjects_in(matches)) {
      if (subject->forest) forests.push_back(subject->forest.get());
    }
    const size_t features = run_.features.names.size();
    SplitRows builder(forests, {features, precision, run_.seed, settings_.exhaustive, real_rows_});
    bool started = false;
    const auto next = [&]() -> std::optional<Rows> {
      const Tensor rows = builder.next(chunk_rows({{1, static_cast<int64_t>(features)}}));
      if (std::exchange(started, true) && rows.size() == 0) return std::nullopt;
      // A forest without splits still has its leaves to show.
      return feed_of(rows.size() > 0 ? rows : plausible_rows(*forests[0], features, 16, run_.seed));
    };
    std::optional<Widening> widening;
    if (settings_.widen_built_rows && subjects_[0].forest) widening.emplace(*subjects_[0].forest);
    run_pass({RowOrigin::kBuilt, matches, next, [&] { return builder.progress(); },
              widening ? &*widening : nullptr});

    if (widening) {
      result_.note(
          "Built rows are float32 values. Where one is a threshold that was rounded up, the source got "
          "that threshold, as --round nearest intends.");
    } else if (precision == DType::kFloat32) {
      result_.note(
          "A model takes float32, so its built rows are float32 values. Only your own rows can show what "
          "narrowing does to float64 data.");
    }
    if (builder.stopped_early()) {
      result_.note(fmt::format("Built rows were aimed at {} of {}; --exhaustive aims at all.",
                               grouped(static_cast<int64_t>(builder.splits_aimed_at())),
                               count_of(static_cast<int64_t>(builder.split_count()), "split")));
    }
  }

  void check_random_rows() {
    const auto matches = open_matches([](const Match& match) { return forest_of(match) == nullptr; });
    if (matches.empty()) return;
    constexpr int kChunks = 8;
    const std::vector<Shape> shapes = shapes_of_random_rows(run_.shapes);
    Random random(run_.seed);
    int made = 0;
    const auto next = [&]() -> std::optional<Rows> {
      if (made++ == kChunks) return std::nullopt;
      return random_inputs(run_.shapes.ports(), shapes, random);
    };
    run_pass({RowOrigin::kRandom, matches, next, [&] { return static_cast<double>(made) / kChunks; }});
    result_.note(
        fmt::format("With no data, and no trees that read the input directly, the rows are random (seed "
                    "{}). Real ones, given with --input, are better evidence.",
                    run_.seed));
  }

  std::vector<Subject*> subjects_in(const std::vector<Match*>& matches) {
    std::vector<Subject*> involved;
    for (Subject& subject : subjects_) {
      const auto needs_it = [&](const Match* match) {
        return match->is_open() && (&match->reference() == &subject || &match->candidate() == &subject);
      };
      if (std::ranges::any_of(matches, needs_it)) involved.push_back(&subject);
    }
    return involved;
  }

  void run_pass(const Pass& pass) {
    if (pass.matches.empty()) return;
    std::map<const Forest*, BranchCoverage> coverages;
    for (Match* match : pass.matches) {
      match->begin(pass.origin);
      if (const Forest* forest = forest_of(*match)) coverages.try_emplace(forest, *forest);
    }
    std::optional<Rows> rows = pass.next();
    for (bool first_chunk = true; rows; first_chunk = false) {
      const auto working = subjects_in(pass.matches);
      if (working.empty()) break;
      const Rows reference_rows =
          pass.widening != nullptr ? feed_of(pass.widening->apply(rows->at(0).tensor)) : *rows;
      const auto rows_of = [&](const Subject* subject) {
        return subject->own_inputs(subject == subjects_.data() ? reference_rows : *rows);
      };
      for (Subject* subject : working)
        subject->attempt([&](Runner& runner) { runner.start(rows_of(subject)); });

      // This process has its own work to do while the targets do theirs.
      for (auto& [forest, coverage] : coverages) {
        if (is_table(reference_rows)) coverage.add(reference_rows[0].tensor);
      }
      std::optional<Rows> following = pass.next();

      std::map<const Subject*, Answer> answers;
      for (Subject* subject : working) {
        subject->attempt([&](Runner& runner) { answers[subject] = subject->answer(runner.finish()); });
        if (first_chunk) test_steadiness(*subject, rows_of(subject), answers[subject], pass);
        save(*subject, answers[subject], rows_of(subject), pass.origin);
      }
      for (Match* match : pass.matches) {
        if (match->is_open())
          match->add(answers[&match->reference()], answers[&match->candidate()], reference_rows);
      }
      if (run_.progress) {
        run_.progress(pass.origin == RowOrigin::kUser ? "Checking your rows" : "Checking generated rows",
                      pass.progress());
      }
      rows = std::move(following);
    }
    for (Match* match : pass.matches) {
      const auto found = coverages.find(forest_of(*match));
      if (found == coverages.end() || found->second.total() == 0) continue;
      match->end(static_cast<double>(found->second.reached()) / static_cast<double>(found->second.total()));
    }
    commit_saved_outputs();
  }

  // A reference that differs from itself can neither pass nor fail a candidate.
  void test_steadiness(Subject& subject, const Rows& rows, const Answer& answer, const Pass& pass) {
    const auto is_judged_by_it = [&](const Match* match) { return &match->reference() == &subject; };
    if (std::ranges::none_of(pass.matches, is_judged_by_it)) return;
    subject.attempt([&](Runner& runner) {
      const Pairing again = pair_outputs(answer, subject.answer(runner.run(rows)), settings_.tolerance);
      Tally tally(pass.origin, settings_.tolerance, std::nullopt);
      tally.add(again.pairs, row_count(rows));
      if (!tally.worst() && again.mismatch.empty()) return;
      for (Match* match : pass.matches) {
        if (is_judged_by_it(match)) match->mark_reference_unsteady();
      }
    });
  }

  // A subject's file holds its first pass. Generated rows are saved too, as nobody else has them.
  void save(const Subject& subject, const Answer& answer, const Rows& rows, RowOrigin origin) {
    const auto index = static_cast<size_t>(&subject - subjects_.data());
    if (run_.output_files.empty() || !subject.alive() || saved_[index].done) return;
    std::vector<NamedTensor> arrays;
    std::set<std::string> names;  // an output may be an input, or be listed twice
    const auto add = [&](const std::vector<Port>& ports, const std::vector<Value>& values) {
      for (size_t i = 0; i < values.size(); ++i) {
        for (NamedTensor& array : arrays_of(ports[i], values[i])) {
          if (names.insert(array.name).second) arrays.push_back(std::move(array));
        }
      }
    };
    if (origin != RowOrigin::kUser) add(subject.signature().inputs, rows);
    add(subject.signature().outputs, answer.values);
    if (!saved_[index].writer) saved_[index].writer = RowWriter::create(run_.output_files[index]);
    saved_[index].writer->write(arrays);
  }

  void commit_saved_outputs() {
    for (size_t i = 0; i < saved_.size(); ++i) {
      const auto writer = std::move(saved_[i].writer);
      if (!writer || !subjects_[i].alive()) continue;
      writer->commit();
      saved_[i].done = true;
      result_.written.push_back(run_.output_files[i].string());
    }
  }

  struct SavedOutputs {
    std::unique_ptr<RowWriter> writer;
    bool done = false;
  };

  std::vector<Subject>& subjects_;
  const CheckSettings& settings_;
  const CheckRun& run_;
  Result& result_;
  std::vector<SavedOutputs> saved_;
  std::vector<Match> matches_;
  Tensor real_rows_;  // the first of the user's
};

}  // namespace

void check_subjects(std::vector<Subject>& subjects, const CheckSettings& settings, const CheckRun& run,
                    Result& result) {
  result.tolerance = settings.tolerance;
  result.cutoff = settings.cutoff;
  Checker(subjects, settings, run, result).check();
}

}  // namespace kilter
