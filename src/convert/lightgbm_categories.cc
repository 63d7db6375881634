// LightGBM stores pandas' category lists in column order, but not which columns they belong to.

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/floats.h"
#include "base/text.h"
#include "convert/lightgbm.h"

namespace kilter {
namespace {

using Columns = std::vector<size_t>;

// Which lists a column can have been coded with, to judge by its training values and thresholds.
class ListFitter {
 public:
  explicit ListFitter(const LightGbmModel& model) : lists_(model.category_lists) {
    for (const std::vector<double>& range : model.training_values) {
      const bool are_codes =
          std::ranges::all_of(range, [](double v) { return v >= 0 && v == std::trunc(v); });
      sizes_needed_.push_back(!are_codes ? kInfinity : range.empty() ? 0 : range.back() + 1);
    }
    for (const Forest::Split& split : model.trees.forest.splits) {
      // A threshold lies halfway between two values.
      if (std::abs(std::remainder(split.threshold, 0.5)) > 1e-6) sizes_needed_[split.feature] = kInfinity;
    }
  }

  bool fits(size_t list, size_t column) const {
    return static_cast<double>(lists_[list].size()) >= sizes_needed_[column];
  }

  bool fits_all(const Columns& columns) const {
    if (columns.size() != lists_.size()) return false;
    for (size_t list = 0; list < columns.size(); ++list) {
      if (!fits(list, columns[list])) return false;
    }
    return true;
  }

  // Each list in its earliest possible column, or in its latest. Every order-preserving choice lies
  // between the two. Short if there is none.
  Columns extreme_choice(bool latest) const {
    Columns columns;
    for (size_t i = 0; i < sizes_needed_.size() && columns.size() < lists_.size(); ++i) {
      const size_t column = latest ? sizes_needed_.size() - 1 - i : i;
      if (fits(latest ? lists_.size() - 1 - columns.size() : columns.size(), column))
        columns.push_back(column);
    }
    std::ranges::sort(columns);
    return columns;
  }

 private:
  const std::vector<std::vector<Category>>& lists_;
  std::vector<double> sizes_needed_;  // by column
};

std::string describe(const std::vector<Category>& list) {
  std::vector<std::string> texts;
  texts.reserve(list.size());
  for (const Category& category : list) {
    texts.push_back(std::visit([](const auto& value) { return fmt::format("{}", value); }, category));
  }
  return fmt::format("[{}]", quote_some(texts));
}

size_t find_column(const std::vector<std::string>& names, const std::string& given) {
  std::string name = given;
  if (std::ranges::find(names, name) == names.end()) name = trim(given);
  std::ranges::replace(name, ' ', '_');  // as LightGBM does
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return found - names.begin();
  const int64_t position = parse_integer(name).value_or(-1);
  if (position < 0 || position >= std::ssize(names)) {
    fail("--categorical names {}, but the features are {}", quote(given), quote_some(names));
  }
  return position;
}

Columns given_columns(const LightGbmModel& model, const std::vector<std::string>& categorical) {
  const std::vector<std::string>& names = model.trees.features.names;
  Columns columns;
  for (const std::string& given : categorical) columns.push_back(find_column(names, given));
  std::ranges::sort(columns);
  const auto repeated = std::ranges::adjacent_find(columns);
  if (repeated != columns.end()) fail("--categorical names {} twice", quote(names[*repeated]));
  if (columns.size() != model.category_lists.size()) {
    fail("--categorical names {}, but the model has {}; name just the columns that had pandas' category type",
         count_of(std::ssize(columns), "column"),
         count_of(std::ssize(model.category_lists), "category list"));
  }
  const ListFitter fitter(model);
  for (size_t list = 0; list < columns.size(); ++list) {
    if (!fitter.fits(list, columns[list])) {
      fail("--categorical gives the list {} to {}, but that column was not trained on positions in that list",
           describe(model.category_lists[list]), quote(names[columns[list]]));
    }
  }
  return columns;
}

Columns inferred_columns(const LightGbmModel& model) {
  if (model.category_lists.empty()) return {};
  const ListFitter fitter(model);
  if (fitter.fits_all(model.trees.categorical_columns)) return model.trees.categorical_columns;
  Columns earliest = fitter.extreme_choice(false);
  const Columns latest = fitter.extreme_choice(true);
  if (earliest.size() != model.category_lists.size()) {
    fail(
        "no choice of columns fits the {} under pandas_categorical; if the file was edited, save it again "
        "with Booster.save_model()",
        count_of(std::ssize(model.category_lists), "category list"));
  }
  const size_t list = std::ranges::mismatch(earliest, latest).in1 - earliest.begin();
  if (list == earliest.size()) return earliest;
  std::vector<std::string> possible;
  for (size_t column = earliest[list]; column <= latest[list]; ++column) {
    if (fitter.fits(list, column)) possible.push_back(model.trees.features.names[column]);
  }
  fail(
      "the file does not say which column has the categories {}: it could be any of {}. Name the {} that had "
      "pandas' category type with --categorical NAME,...",
      describe(model.category_lists[list]), quote_some(possible), count_of(std::ssize(earliest), "column"));
}

}  // namespace

Features resolve_categories(const LightGbmModel& model, const std::vector<std::string>& categorical) {
  const Columns columns = with_context(
      [&] { return model.path.string(); },
      [&] { return categorical.empty() ? inferred_columns(model) : given_columns(model, categorical); });
  Features features = model.trees.features;
  for (size_t list = 0; list < columns.size(); ++list)
    features.categories[columns[list]] = model.category_lists[list];
  return features;
}

}  // namespace kilter
